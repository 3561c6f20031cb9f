#include "tally.h"

#include "converters.h"

float smooth_v, smooth_a;

// Totals are whole numbers, since a float stops adding small steps to a large sum.
static float charge_left_mas, energy_left_mws;

static void carry(uint32_t& total, float& left, float more) {
  left += more;
  if (left < 1) return;
  const uint32_t whole = left;
  total += whole;
  left -= whole;
}

void tally_follow(const Sample& s) {
  smooth_v += (s.voltage_v - smooth_v) / 8;
  smooth_a = isnan(smooth_a) ? s.current_a : smooth_a + (s.current_a - smooth_a) / 8;
}

Tally tally_begin() {
  charge_left_mas = energy_left_mws = 0;
  return {0, 0, 0, smooth_v, 0, 0};
}

void tally_add(Tally& t, const Sample& s, uint32_t loaded_ms) {
  const float charge_mas = -s.current_a * (loaded_ms - t.duration_ms);
  if (!s.faults) {
    carry(t.charge_mas, charge_left_mas, charge_mas);
    carry(t.energy_mws, energy_left_mws, charge_mas * s.voltage_v);
  }
  const uint16_t AT_MS = 10070;  // the smoothing lags by 70 ms
  if (t.duration_ms < AT_MS && loaded_ms >= AT_MS) {
    t.r10_ohm = (smooth_v - t.start_v) / smooth_a;
    t.r10_step_ohm = voltage_step_v() / -smooth_a;
  }
  t.duration_ms = loaded_ms;
}
