#include "sensors.h"

#include "converters.h"
#include "pins.h"
#include "settings.h"

void sensors_begin() { converters_begin(); }

// The thermistor is the lower half of a divider, under a resistor of its value at 25 C.
static float temperature_c() {
  if (settings.thermistor_beta == 0) return NAN;
  const float share = pin_share(THERMISTOR_CHANNEL);
  if (share < 0.02 || share > 0.95) return NAN;  // shorted, or open
  return 1 / (1 / 298.15 + log(share / (1 - share)) / settings.thermistor_beta) - 273.15;
}

static float current_a(const Conversion& c, float voltage_v, bool loaded) {
  if (settings.shunt_ohm > 0) {
    return (-c.shunt_v / settings.shunt_ohm - settings.current_offset_a) * settings.current_gain;
  }
  if (settings.load_ohm == 0) return NAN;
  const bool conducts = settings.drain_sense ? pin_v(DRAIN_CHANNEL) < voltage_v / 4 : loaded;
  return conducts && voltage_v >= NO_CELL_V ? -voltage_v / settings.load_ohm * settings.current_gain : 0;
}

Sample measure(bool loaded) {
  static Sample sample;  // a failed sensor repeats its last values, flagged: 0 V would mean no cell
  const Conversion c = convert();
  if (!c.failed) {
    const float sensed_v = (c.cell_v - settings.voltage_offset_v) * settings.voltage_gain;
    sample.current_a = current_a(c, sensed_v, loaded);
    sample.voltage_v = sensed_v - (isnan(sample.current_a) ? 0 : sample.current_a * settings.lead_ohm);
  }
  sample.temperature_c = temperature_c();
  sample.faults = (c.failed ? FAULT_SENSOR : c.clipped ? FAULT_CLIPPED : 0) | (is_set_up ? 0 : FAULT_NOT_SET_UP);
  sample.loaded = loaded;
  return sample;
}
