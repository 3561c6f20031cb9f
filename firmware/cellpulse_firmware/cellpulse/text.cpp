#include "text.h"

#include <util/crc16.h>

#include "ticks.h"

const char FRAME_START[] = "CP1 ";

static uint16_t crc;

void say(char letter) {
  while (!Serial.availableForWrite()) {
    doze();
    keep_watch();
  }
  crc = _crc_xmodem_update(crc, letter);
  Serial.write(letter);
}

void say(const char* text) {
  while (*text) say(*text++);
}

void say(const __FlashStringHelper* text) {
  for (auto at = reinterpret_cast<const char*>(text); pgm_read_byte(at); at++) {
    say(char(pgm_read_byte(at)));
  }
}

void say_whole(uint32_t number, uint8_t least_digits, uint8_t base) {
  char digits[11];
  ultoa(number, digits, base);
  for (uint8_t count = strlen(digits); count < least_digits; count++) say('0');
  say(strupr(digits));
}

static void say_decimal(float number, uint8_t decimals, bool trim) {
  if (number < 0) say('-');
  uint32_t scale = 1;
  for (uint8_t k = 0; k < decimals; k++) scale *= 10;
  uint32_t whole = fabs(number), part = (fabs(number) - whole) * scale + 0.5;
  if (part >= scale) whole++, part = 0;
  while (trim && decimals && part % 10 == 0) part /= 10, decimals--;
  say_whole(whole);
  if (!decimals) return;
  say('.');
  say_whole(part, decimals);
}

void say_fixed(float number, uint8_t decimals) { say_decimal(number, decimals, false); }
void say_short(float number) { say_decimal(number, 6, true); }
void end_line() { say(F("\r\n")); }

void begin_frame(const __FlashStringHelper* start) {
  crc = 0xFFFF;
  say(FRAME_START);
  say(start);
}

void end_frame() {
  const uint16_t sum = crc;
  say('*');
  say_whole(sum, 4, 16);
  end_line();
}
