// The one place that switches the load: pulses, tests, the latch and the alarm.
#pragma once
#include "guards.h"
#include "tally.h"

enum class Mode : uint8_t { off, pulse, test };

struct Memory {  // the stored format
  Guard latch;
  Guard end;  // of the latest test
  Tally tally;
};

extern Mode mode;
extern Guard alarm;
extern Memory memory;
extern Sample latest;

void load_begin();
bool load_is_on();
void load_step(const Sample& sample);
void load_save();  // from the main loop, since it takes a while

Guard load_refusal();
Guard start_pulse(uint16_t length_ms);
Guard start_test(float cutoff_v, bool needs_heartbeat);
void load_stop();
void clear_latch();

void hear_host();
bool host_is_silent();
