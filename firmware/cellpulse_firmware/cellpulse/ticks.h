// The 100 Hz clock, and the two watchdogs behind it.
#pragma once
#include <Arduino.h>

const uint8_t TICK_MS = 10;

// Of the latest tick taken. It wraps after 49.7 days, so only differences mean anything.
extern uint32_t now_ms;

// Survives a reset, and tells the next start how it came about.
extern volatile uint32_t last_words;
const uint32_t LOAD_WAS_ON = 0x4C0AD0A5, HUNG_WITH_LOAD = 0x4B1A6ED5;

void ticks_begin();  // first of all: the load goes off, and any running watchdog stops
void ticks_start();
bool take_tick();
void doze();  // until the next interrupt
void nap_us(uint16_t length_us);

// Takes a sample and applies the guards, if one is due. Every wait must call it.
void keep_watch();

inline uint32_t since_ms(uint32_t then_ms) { return now_ms - then_ms; }
