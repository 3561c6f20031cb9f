#include "guards.h"

#include "converters.h"
#include "settings.h"

static const float NO_THERMISTOR_A = 1.1;
static const float OVERCHARGE_V = 0.05;

static const char WORDS[] PROGMEM =
#define X(name, text) #name "\0" text "\0"
    GUARDS(X)
#undef X
    ;

static const __FlashStringHelper* word_at(uint8_t index) {
  const char* at = WORDS;
  while (index--) at += strlen_P(at) + 1;
  return reinterpret_cast<const __FlashStringHelper*>(at);
}

const __FlashStringHelper* guard_name(Guard guard) { return word_at(2 * uint8_t(guard)); }
const __FlashStringHelper* guard_text(Guard guard) { return word_at(2 * uint8_t(guard) + 1); }

float stop_v() { return settings.cutoff_v * (1 + settings.voltage_tolerance); }

float limit_a() {
  if (settings.thermistor_beta == 0 && settings.max_a > NO_THERMISTOR_A) return NO_THERMISTOR_A;
  return settings.max_a;
}

float range_a() { return settings.shunt_ohm > 0 ? shunt_range_v() / settings.shunt_ohm : 0; }

// More than a sensor's offset explains. A current that is not known (NAN) never counts.
static bool flows(const Sample& s) {
  return fabs(s.current_a) > 0.01 + (settings.shunt_ohm > 0 ? 0.0003 / settings.shunt_ohm : 0);
}

static bool strays(const Sample& s) {
  return settings.load_ohm > 0 && flows(s) && !(settings.charger && s.current_a > 0);
}

static bool is_reversed(const Sample& s) {
  return s.voltage_v < -0.15 || (s.voltage_v < NO_CELL_V && flows(s));
}

bool holder_is_empty(const Sample& s) {
  return !s.faults && s.voltage_v < NO_CELL_V && !is_reversed(s);
}

// What is wrong whether or not the load is on.
static Guard guard_always(const Sample& s) {
  if (s.faults & FAULT_SENSOR) return Guard::sensor_failed;
  if (settings.thermistor_beta > 0 && isnan(s.temperature_c)) return Guard::thermistor_failed;
  if (s.temperature_c >= settings.max_c) return Guard::hot;
  if (s.voltage_v > settings.full_v + OVERCHARGE_V) return Guard::high_voltage;
  if (s.faults & FAULT_CLIPPED) return Guard::clipped;
  return Guard::none;
}

Guard guard_rig(float voltage_v) {
  if (!is_set_up) return Guard::not_set_up;
  if (settings.load_ohm == 0) return Guard::no_switch;
  const float load_a = voltage_v / settings.load_ohm;
  if (settings.shunt_ohm > 0 && load_a > range_a()) return Guard::shunt_range;
  if (load_a * voltage_v > settings.load_w) return Guard::load_rating;
  if (load_a > limit_a()) return Guard::current_limit;
  return Guard::none;
}

Guard guard_rest(const Sample& s) {
  if (!is_set_up) return Guard::none;
  if (!(s.faults & FAULT_SENSOR)) {
    if (is_reversed(s)) return Guard::reversed_cell;
    if (strays(s)) return Guard::stray_current;
  }
  const Guard always = guard_always(s);
  if (acts(always) || holder_is_empty(s)) return always;
  // A cell that the switch has just let go of may rest at the cut-off. That is no alarm.
  const float alarm_v = stop_v() - (settings.load_ohm > 0 ? 0.1 : 0);
  if (s.voltage_v <= alarm_v) return Guard::low_voltage;
  return Guard::none;
}

Guard guard_start(const Sample& s) {
  const Guard rest = guard_rest(s), rig = guard_rig(s.voltage_v);
  if (acts(rest)) return rest;
  if (acts(rig)) return rig;
  if (holder_is_empty(s)) return Guard::no_cell;
  if (s.voltage_v <= stop_v()) return Guard::low_voltage;
  if (flows(s)) return Guard::stray_current;
  return Guard::none;
}

Guard guard_load(const Sample& s, float cutoff_v) {
  const Guard always = guard_always(s);
  if (acts(always)) return always;
  if (fabs(s.current_a) > limit_a()) return Guard::high_current;
  if (s.voltage_v < cutoff_v / 2) return Guard::no_cell;
  if (s.voltage_v <= cutoff_v) return Guard::low_voltage;
  if (fabs(s.current_a) < 0.2 * s.voltage_v / settings.load_ohm) return Guard::no_current;
  if (s.current_a > 0) return Guard::current_reversed;
  return Guard::none;
}
