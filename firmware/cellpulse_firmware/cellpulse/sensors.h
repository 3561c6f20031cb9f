// From conversions to a calibrated sample of the cell.
#pragma once
#include <Arduino.h>

const float NO_CELL_V = 0.5;

enum Fault : uint8_t { FAULT_SENSOR = 1, FAULT_CLIPPED = 2, FAULT_NOT_SET_UP = 4 };

struct Sample {
  float voltage_v;      // at the cell's own terminals
  float current_a;      // positive charges the cell; NAN if the rig cannot know
  float temperature_c;  // NAN with no thermistor, or a failed one
  uint8_t faults;
  bool loaded;
};

void sensors_begin();
Sample measure(bool loaded);
