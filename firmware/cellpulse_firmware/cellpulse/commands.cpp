#include "commands.h"

#include <util/crc16.h>

#include "console.h"
#include "load.h"
#include "report.h"
#include "settings.h"
#include "text.h"
#include "ticks.h"

static const uint8_t LONGEST_LINE = 48;
static const uint16_t UNENDED_MS = 300;  // some monitors send no line ending
static const float LONGEST_PULSE_S = 60;

static char line[LONGEST_LINE + 1];
static uint8_t length;
static bool spoiled;
static uint32_t typed_ms;

static bool is(const char* word, const char* name) { return word && !strcmp_P(word, name); }

static float number(const char* word) {
  char* end;
  const float value = word ? strtod(word, &end) : 0;
  return word && !*end ? value : NAN;
}

static void begin_answer(bool obeyed, const char* subject) {
  begin_frame(obeyed ? F("OK ") : F("NO "));
  say(subject);
}

static void answer(const char* subject, const __FlashStringHelper* objection) {
  begin_answer(!objection, subject);
  if (objection) {
    say(' ');
    say(objection);
  }
  end_frame();
}

static void answer(const char* subject, Guard refusal) {
  answer(subject, acts(refusal) ? guard_name(refusal) : nullptr);
}

static void on_set(const char* name, float value) {
  for (uint8_t k = 0; k < SETTING_COUNT; k++) {
    const SettingRule rule = setting_rule(k);
    if (strcmp(name, rule.name)) continue;
    if (settings_draft(k, value)) return answer(name, nullptr);
    begin_answer(false, name);
    say(F(" allowed="));
    say_short(rule.least);
    say(F(".."));
    say_short(rule.most);
    return end_frame();
  }
  answer(name, F("unknown"));
}

// Other bodies get no answer and are no heartbeat: a terminal may echo the board's own frames.
static void obey_host(char* body) {
  const char *verb = strtok(body, " "), *argument = strtok(nullptr, " ");
  const float value = number(argument);
  if (is(verb, PSTR("hello"))) {
    report_introduce();
  } else if (is(verb, PSTR("echo"))) {
    answer(verb, nullptr);
  } else if (is(verb, PSTR("off"))) {
    load_stop();
    answer(verb, nullptr);
  } else if (is(verb, PSTR("clear"))) {
    clear_latch();
    load_save();
    answer(verb, nullptr);
  } else if (is(verb, PSTR("pulse")) && value > 0 && value <= LONGEST_PULSE_S) {
    hear_host();
    answer(verb, start_pulse(value * 1000 + 0.5));
  } else if (is(verb, PSTR("test")) && value >= 0 && value < settings.full_v) {
    hear_host();
    answer(verb, start_test(value, true));
  } else if (is(verb, PSTR("set")) && argument) {
    on_set(argument, number(strtok(nullptr, " ")));
  } else if (is(verb, PSTR("save"))) {
    answer(verb, mode != Mode::off ? F("busy") : settings_save() ? nullptr : F("inconsistent"));
  } else if (!is(verb, PSTR("ping"))) {
    return;
  }
  hear_host();
}

static void take_frame(char* star) {
  uint16_t crc = 0xFFFF;
  for (const char* at = line; at < star; at++) crc = _crc_xmodem_update(crc, *at);
  char* end;
  if (strtoul(star + 1, &end, 16) != crc || end != star + 5 || *end) return;
  *star = '\0';
  obey_host(line + strlen(FRAME_START));
}

static void take_line() {
  while (length && line[length - 1] == ' ') length--;
  line[length] = '\0';
  char* star = strchr(line, '*');
  if (spoiled) {
    console_obey("");
  } else if (star && !strncmp(line, FRAME_START, strlen(FRAME_START))) {
    take_frame(star);
  } else if (length) {
    console_obey(line);
  }
  length = 0;
  spoiled = false;
}

// At most one line a call, so that a flood cannot keep samples from being sent.
void commands_read() {
  for (uint8_t waiting = Serial.available(); waiting; waiting--) {
    const uint8_t letter = Serial.read();
    typed_ms = now_ms;
    if (letter == '\n' || letter == '\r') {
      if (length || spoiled) return take_line();
    } else if (letter == '\b' || letter == 0x7F) {
      length -= length > 0;
    } else if (letter < ' ' || letter > '~' || length == LONGEST_LINE) {
      spoiled = true;
    } else if (length || letter != ' ') {
      line[length++] = letter;
    }
  }
  line[length] = '\0';
  if (since_ms(typed_ms) < UNENDED_MS) return;
  if (spoiled) length = spoiled = 0;  // noise from long ago must not spoil what is typed next
  if (length && console_knows(line)) take_line();
}
