#include "report.h"

#include "converters.h"
#include "load.h"
#include "settings.h"
#include "text.h"
#include "ticks.h"

#define FIRMWARE_VERSION "1"

bool streaming;

static const uint8_t QUEUE_LENGTH = 8;
static const uint8_t HEARTBEAT_MS = 250;

struct Report {
  Sample sum;
  uint32_t time_ms;
  uint16_t sequence;
  uint8_t count;
};

static Report queue[QUEUE_LENGTH], open_report;
static uint8_t first, waiting;
static uint8_t next_setting = SETTING_COUNT + 1;
static Guard told_end;

void report_greeting() {
  end_line();  // after a restart, a line may be half sent
  begin_frame(F("HELLO cellpulse firmware=" FIRMWARE_VERSION));
  end_frame();
}

void report_introduce() {
  streaming = true;
  next_setting = 0;
  told_end = Guard::none;
}

static void close_report() {
  if (streaming && waiting < QUEUE_LENGTH) queue[(first + waiting++) % QUEUE_LENGTH] = open_report;
  open_report.sequence++;
  open_report.count = 0;
}

// A report is the mean of its samples, and never spans an edge of the load.
void report_queue(const Sample& s) {
  Sample& sum = open_report.sum;
  if (open_report.count && s.loaded != sum.loaded) close_report();
  if (open_report.count++) {
    sum.voltage_v += s.voltage_v;
    sum.current_a += s.current_a;
    sum.temperature_c += s.temperature_c;
    sum.faults |= s.faults;
  } else {
    sum = s;
  }
  open_report.time_ms = now_ms;
  if (open_report.count * settings.report_hz >= 1000 / TICK_MS) close_report();
}

static void say_quantity(float value, uint8_t decimals, char unit) {
  if (isnan(value)) return;
  say(' ');
  say_fixed(value, decimals);
  say(unit);
}

static void report_sample() {
  const Report r = queue[first];
  first = (first + 1) % QUEUE_LENGTH;
  waiting--;
  const float share = 1.0 / r.count;
  begin_frame(F("#"));
  say_whole(r.sequence);
  say(' ');
  say_whole(r.time_ms);
  say(F("ms"));
  say_quantity(r.sum.voltage_v * share, 4, 'V');
  say_quantity(r.sum.current_a * share, 4, 'A');
  say_quantity(r.sum.temperature_c * share, 1, 'C');
  if (r.sum.faults) {
    say(F(" !"));
    say_whole(r.sum.faults, 1, 16);
  }
  end_frame();
}

static void say_field(const __FlashStringHelper* start, float value) {
  say(start);
  say_short(value);
}

static void say_field(const __FlashStringHelper* start, Guard guard) {
  if (!acts(guard)) return;
  say(start);
  say(guard_name(guard));
}

static void report_setting(uint8_t index) {
  begin_frame(F("SETTING "));
  say(setting_rule(index).name);
  say_field(F("="), setting_value(index));
  end_frame();
}

static void report_rig() {
  begin_frame(F("RIG firmware=" FIRMWARE_VERSION));
  say_field(F(" set_up="), is_set_up);
  say_field(F(" step_v="), voltage_step_v());
  say_field(F(" range_a="), range_a());
  say_field(F(" limit_a="), limit_a());
  say_field(F(" stop_v="), stop_v());
  say_field(F(" unfit="), guard_rig(settings.full_v));
  end_frame();
}

static void report_result() {
  const Tally t = memory.tally;
  told_end = memory.end;
  begin_frame(F("RESULT"));
  say_field(F(" end="), told_end);
  say_field(F(" charge_ah="), t.charge_ah());
  say_field(F(" energy_wh="), t.energy_wh());
  say_field(F(" duration_s="), t.duration_ms / 1000);
  say_field(F(" start_v="), t.start_v);
  say_field(F(" r10_ohm="), t.r10_ohm);
  end_frame();
}

struct State {
  Mode mode;
  Guard latch, alarm;
};

static void report_state(const State& state) {
  const Guard refusal = load_refusal();
  begin_frame(F("STATE load="));
  say(state.mode == Mode::off ? F("off") : state.mode == Mode::pulse ? F("pulse") : F("test"));
  say_field(F(" latch="), state.latch);
  say_field(F(" alarm="), state.alarm);
  say_field(F(" refusal="), refusal);
  end_frame();
}

void report_next() {
  static State told;
  static uint32_t told_ms;
  if (waiting) return report_sample();
  if (!streaming) return;
  const State state = {mode, memory.latch, alarm};
  if (memory.end != told_end) {
    report_result();
  } else if (memcmp(&state, &told, sizeof state) || since_ms(told_ms) >= HEARTBEAT_MS) {
    told_ms = now_ms;
    report_state(told = state);
  } else if (next_setting < SETTING_COUNT) {
    report_setting(next_setting++);
  } else if (next_setting == SETTING_COUNT) {
    next_setting++;
    report_rig();
  }
}
