// The four ways to digitise the cell's voltage and the shunt's, and the chip's own inputs.
#pragma once
#include <Arduino.h>

struct Conversion {
  float cell_v;
  float shunt_v;  // positive on discharge, wired as drawn
  bool failed, clipped;
};

void converters_begin();
Conversion convert();

// These three are only valid after convert().
float pin_share(uint8_t channel);  // of the supply
float pin_v(uint8_t channel);
float voltage_step_v();

float shunt_range_v();
