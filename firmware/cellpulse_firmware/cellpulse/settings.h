// What `cellpulse setup` and `cellpulse calibrate` record. docs/board.md explains each.
#pragma once
#include <Arduino.h>

enum Sensor : uint8_t { SENSOR_A0, SENSOR_ADS1115, SENSOR_INA226, SENSOR_INA219 };

// Name, least, most, and the value before set-up. The order is the stored format.
#define SETTINGS(X)                        \
  X(sensor, 0, 3, 0)                       \
  X(address, 0x40, 0x4F, 0x40)             \
  X(divider, 1, 11, 1)                     \
  X(shunt_ohm, 0, 10, 0)                   \
  X(load_ohm, 0, 10000, 0)                 \
  X(load_w, 0, 200, 0)                     \
  X(drain_sense, 0, 1, 0)                  \
  X(charger, 0, 1, 0)                      \
  X(thermistor_beta, 0, 5000, 0)           \
  X(cutoff_v, 2, 4, 2.8)                   \
  X(full_rest_v, 3, 4.45, 4.14)            \
  X(full_v, 3, 4.45, 4.2)                  \
  X(max_a, 0, 10, 0)                       \
  X(max_c, 25, 60, 45)                     \
  X(max_hours, 0.001, 100, 12)             \
  X(report_hz, 1, 100, 100)                \
  X(voltage_gain, 0.8, 1.2, 1)             \
  X(voltage_offset_v, -0.1, 0.1, 0)        \
  X(voltage_tolerance, 0.001, 0.15, 0.12)  \
  X(current_tolerance, 0.001, 0.25, 0.05)  \
  X(current_gain, -1.25, 1.25, 1)          \
  X(current_offset_a, -0.2, 0.2, 0)        \
  X(lead_ohm, 0, 0.5, 0)                   \
  X(lead_error_ohm, 0, 1, 0)

struct Settings {
#define X(name, least, most, initial) float name;
  SETTINGS(X)
#undef X
};

struct SettingRule {
  char name[18];
  float least, most, initial;
};

const uint8_t SETTING_COUNT = sizeof(Settings) / sizeof(float);

extern Settings settings;
extern bool is_set_up;

void settings_load();
SettingRule setting_rule(uint8_t index);
float setting_value(uint8_t index);

// Changes go to a draft, which takes effect whole. Each returns false if it refuses.
bool settings_draft(uint8_t index, float value);
bool settings_save();
