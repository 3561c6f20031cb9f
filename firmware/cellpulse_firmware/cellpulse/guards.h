// What is wrong with a sample, if anything. These keep no state and switch nothing.
#pragma once
#include "sensors.h"

// Name, and what a serial monitor shows. The order is the stored format.
#define GUARDS(X)                                                             \
  X(none, "")                                                                 \
  X(running, "under way")                                                     \
  X(finished, "the test reached the cut-off")                                 \
  X(stopped, "the test was stopped")                                          \
  X(not_set_up, "not set up: run 'cellpulse setup' once")                     \
  X(no_switch, "this rig has no load switch")                                 \
  X(latched, "latched: change the cell, or type clear")                       \
  X(busy, "the load is already on")                                           \
  X(settling, "the cell must rest for 2 s")                                   \
  X(no_cell, "no cell, or its contact or protection opened")                  \
  X(sensor_failed, "the sensor does not answer")                              \
  X(thermistor_failed, "the thermistor is open or shorted")                   \
  X(clipped, "a reading is beyond the sensor's range")                        \
  X(low_voltage, "the cell is at or below the cut-off")                       \
  X(high_voltage, "the cell is above its chemistry's limit")                  \
  X(hot, "the cell is too hot")                                               \
  X(shunt_range, "the load would exceed the shunt's range")                   \
  X(load_rating, "the load would exceed the resistor's rating")               \
  X(current_limit, "the load would exceed the current limit")                 \
  X(high_current, "the current passed its limit")                             \
  X(no_current, "the load drew nothing: check the fuse and MOSFET")           \
  X(current_reversed, "the shunt is reversed: run 'cellpulse calibrate'")     \
  X(stray_current, "current flows with the load off")                         \
  X(reversed_cell, "the cell is the wrong way round")                         \
  X(time_limit, "the test reached its time limit")                            \
  X(silent_host, "the host stopped answering")                                \
  X(hang, "the sketch hung, and restarted")                                   \
  X(interrupted, "reset or power loss with the load on")

enum class Guard : uint8_t {
#define X(name, text) name,
  GUARDS(X)
#undef X
};

inline bool acts(Guard guard) { return guard != Guard::none; }
const __FlashStringHelper* guard_name(Guard guard);
const __FlashStringHelper* guard_text(Guard guard);

float stop_v();   // the cut-off, such that the cell is above it even if the sensor reads high
float limit_a();
float range_a();  // 0 without a shunt
bool holder_is_empty(const Sample& sample);

Guard guard_rig(float voltage_v);  // whether the parts can take the load at this voltage
Guard guard_start(const Sample& sample);
Guard guard_load(const Sample& sample, float cutoff_v);
Guard guard_rest(const Sample& sample);  // what no switch can put right
