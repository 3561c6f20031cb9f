#include "settings.h"

#include "store.h"

Settings settings;
bool is_set_up;

static const uint8_t FORMAT_VERSION = 1;
static const float MOST_LEAD_DROP_V = 0.3;  // a wrong lead_ohm lowers the cut-off by this much
static Settings draft;

static const SettingRule RULES[] PROGMEM = {
#define X(name, least, most, initial) {#name, least, most, initial},
    SETTINGS(X)
#undef X
};

SettingRule setting_rule(uint8_t index) {
  SettingRule rule;
  memcpy_P(&rule, RULES + index, sizeof rule);
  return rule;
}

float setting_value(uint8_t index) {
  float value;
  memcpy(&value, reinterpret_cast<const char*>(&settings) + index * sizeof value, sizeof value);
  return value;
}

bool settings_draft(uint8_t index, float value) {
  const SettingRule rule = setting_rule(index);
  if (!(rule.least <= value && value <= rule.most)) return false;
  memcpy(reinterpret_cast<char*>(&draft) + index * sizeof value, &value, sizeof value);
  return true;
}

void settings_load() {
  is_set_up = store_read(SETTINGS_ADDRESS, FORMAT_VERSION, &draft, sizeof draft);
  for (uint8_t k = 0; k < SETTING_COUNT && !is_set_up; k++) {
    settings_draft(k, setting_rule(k).initial);
  }
  settings = draft;
}

static bool is_consistent(const Settings& s) {
  const uint8_t sensor = s.sensor;
  if (sensor == SENSOR_A0 ? s.shunt_ohm > 0 : sensor != SENSOR_ADS1115 && s.shunt_ohm == 0) {
    return false;
  }
  if (s.load_ohm > 0 && s.lead_ohm * s.full_v > MOST_LEAD_DROP_V * s.load_ohm) return false;
  if (s.thermistor_beta > 0 && s.thermistor_beta < 2500) return false;
  return s.cutoff_v < s.full_rest_v && s.full_rest_v <= s.full_v && fabs(s.current_gain) >= 0.75;
}

bool settings_save() {
  if (!is_consistent(draft)) return false;
  store_write(SETTINGS_ADDRESS, FORMAT_VERSION, &draft, sizeof draft);
  settings = draft;
  is_set_up = true;
  return true;
}
