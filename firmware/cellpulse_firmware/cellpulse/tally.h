// A test's own count of charge, energy and resistance.
#pragma once
#include "sensors.h"

struct Tally {  // part of the stored format
  uint32_t charge_mas, energy_mws, duration_ms;
  float start_v;
  float r10_ohm;  // 0 until the load has run for 10 s
  float r10_step_ohm;  // what one step of the voltage is worth in it

  float charge_ah() const { return charge_mas / 3.6e6; }
  float energy_wh() const { return energy_mws / 3.6e6; }
};

void tally_follow(const Sample& sample);  // every sample, loaded or not
Tally tally_begin();
void tally_add(Tally& tally, const Sample& sample, uint32_t loaded_ms);

extern float smooth_v, smooth_a;  // over the last 80 ms or so
