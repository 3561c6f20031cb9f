#include "console.h"

#include "load.h"
#include "report.h"
#include "settings.h"
#include "text.h"
#include "ticks.h"

static const uint16_t CONFIRM_MS = 30000, HOST_HEAD_START_MS = 1500, ALARM_REPEAT_MS = 10000;

static bool asking, greeted;
static uint32_t asked_ms;
static Guard told_latch;
static Mode told_mode;

static void say_line(const __FlashStringHelper* text) {
  say(text);
  end_line();
}

static void say_value(float value, uint8_t decimals, const __FlashStringHelper* unit) {
  if (isnan(value)) return;
  say_fixed(value, decimals);
  say(unit);
}

static void say_guard(const __FlashStringHelper* start, Guard guard) {
  say(start);
  say(guard_text(guard));
  say(F(" ["));
  say(guard_name(guard));
  say_line(F("]"));
}

static void say_sample() {
  if (latest.faults & FAULT_SENSOR) return say(F("no reading  "));
  if (latest.faults & FAULT_CLIPPED) say(F("CLIPPED "));
  say_value(smooth_v, 3, F(" V  "));
  say_value(smooth_a, 3, F(" A  "));
  say_value(latest.temperature_c, 1, F(" C  "));
}

static void say_tally() {
  const Tally t = memory.tally;
  const uint32_t seconds = t.duration_ms / 1000;
  say_value(t.charge_ah() * 1000, 1, F(" mAh  "));
  say_value(t.energy_wh(), 3, F(" Wh  "));
  if (t.r10_step_ohm > 0) {
    const float share = settings.voltage_tolerance + settings.current_tolerance;
    const float error_ohm = t.r10_step_ohm + share * t.r10_ohm + 2 * settings.lead_error_ohm;
    say_value(t.r10_ohm * 1000, 0, F("+-"));
    say_value(ceil(error_ohm * 1000), 0, F(" mOhm  "));
  }
  say_whole(seconds / 3600);
  say(':');
  say_whole(seconds / 60 % 60, 2);
  say(':');
  say_whole(seconds % 60, 2);
  end_line();
}

static void say_result() {
  say_guard(F("Last test: "), memory.end);
  const bool whole = memory.end == Guard::finished && memory.tally.start_v >= settings.full_rest_v;
  say(whole ? F("Capacity ") : F("Not from full to the cut-off, so at least "));
  say_tally();
}

static void say_notes() {
  if (!is_set_up) return say_guard(F("Note: "), Guard::not_set_up);
  if (settings.load_ohm == 0) {
    say_line(F("Note: nothing can disconnect the load: this rig has no switch, so stay with it"));
  } else {
    if (settings.thermistor_beta == 0) say_line(F("Note: no temperature guard; current is capped"));
    if (settings.shunt_ohm == 0 && !settings.drain_sense) {
      say_line(F("Note: current is assumed from the load, so a failed MOSFET goes unseen"));
    }
    if (settings.lead_error_ohm == 0) say_line(F("Note: resistance includes holder and leads"));
  }
  if (settings.voltage_tolerance > 0.02) {
    say(F("Note: uncalibrated, so readings may be off by "));
    say_value(settings.voltage_tolerance * 100, 0, F(" %\r\n"));
  }
}

static void on_status() {
  greeted = true;
  if (is_set_up) say_sample();
  say_line(mode == Mode::off ? F("load off") : F("load ON"));
  say_notes();
  if (acts(alarm)) say_guard(F("ALARM, remove the cell: "), alarm);
  if (acts(told_latch = memory.latch)) say_guard(F("Latched off: "), memory.latch);
  if (acts(memory.end)) say_result();
}

static void on_help() {
  say_line(F("Type status, test (discharge the cell, to measure it), stop, or clear (a latch)."));
}

static void on_test() {
  const Guard refusal = load_refusal();
  if (acts(refusal)) return say_guard(F("Refused: "), refusal);
  say_notes();
  say(F("This draws "));
  say_value(smooth_v / settings.load_ohm, 2, F(" A down to "));
  say_value(stop_v(), 2, F(" V, and the resistor gets hot. Type yes to start.\r\n"));
  asking = true;
  asked_ms = now_ms;
}

static void on_yes() {
  if (!asking) return say_line(F("Type test first."));
  const Guard refusal = start_test(0, false);
  if (acts(refusal)) say_guard(F("Refused: "), refusal);
}

static void on_stop() {
  load_stop();
  say_line(F("The load is off."));
}

static void on_clear() {
  clear_latch();
  say_line(F("Cleared."));
}

typedef void (*Action)();

static Action action_for(const char* line) {
  if (!strcasecmp_P(line, PSTR("help"))) return on_help;
  if (!strcasecmp_P(line, PSTR("status"))) return on_status;
  if (!strcasecmp_P(line, PSTR("test"))) return on_test;
  if (!strcasecmp_P(line, PSTR("yes"))) return on_yes;
  if (!strcasecmp_P(line, PSTR("stop"))) return on_stop;
  if (!strcasecmp_P(line, PSTR("clear"))) return on_clear;
  return nullptr;
}

bool console_knows(const char* line) { return action_for(line); }

// While a host is talking, typed lines are noise, except for the one that is always safe.
void console_obey(const char* line) {
  const Action action = action_for(line);
  if (action == on_stop) load_stop();
  if (host_is_silent()) {
    if (action) streaming = false;
    if (!streaming) (action ? action : on_help)();
  }
  if (action != on_test) asking = false;
}

void console_news() {
  static uint32_t live_ms, alarm_ms;
  static Guard told_alarm;
  if (since_ms(asked_ms) > CONFIRM_MS) asking = false;
  if (!greeted) {
    if (now_ms < HOST_HEAD_START_MS) return;
    told_alarm = alarm;
    on_status();
    on_help();
  }
  if (alarm != told_alarm || (acts(alarm) && since_ms(alarm_ms) >= ALARM_REPEAT_MS)) {
    alarm_ms = now_ms;
    if (!acts(told_alarm = alarm)) return say_line(F("The alarm is over."));
    say_sample();
    say_guard(F("\aALARM, remove the cell: "), told_alarm);
  }
  if (memory.latch != told_latch && acts(told_latch = memory.latch)) {
    say_guard(F("Latched off: "), told_latch);
  }
  const Mode before = told_mode;
  told_mode = mode;
  if (before == Mode::test && told_mode == Mode::off) say_result();
  if (told_mode == Mode::test && since_ms(live_ms) >= 1000) {
    live_ms = now_ms;
    say_sample();
    say_tally();
  }
}
