// Writing to the serial port without ever making a guard wait.
#pragma once
#include <Arduino.h>

void say(char letter);
void say(const char* text);
void say(const __FlashStringHelper* text);
void say_whole(uint32_t number, uint8_t least_digits = 1, uint8_t base = 10);
void say_fixed(float number, uint8_t decimals);
void say_short(float number);  // up to six decimals, with no zeros at the end
void end_line();

void begin_frame(const __FlashStringHelper* start);
void end_frame();

extern const char FRAME_START[];  // with the protocol's version; in RAM
