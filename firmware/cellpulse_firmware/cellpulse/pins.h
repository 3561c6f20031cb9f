// What is wired where.
#pragma once
#include <Arduino.h>

const uint8_t CELL_CHANNEL = 0;        // A0
const uint8_t THERMISTOR_CHANNEL = 1;  // A1
const uint8_t DRAIN_CHANNEL = 2;       // A2

// The gate is on D7, which no bootloader drives.
inline void drive_gate(bool on) {
  bitWrite(PORTD, PD7, on);
  bitSet(DDRD, PD7);
}

inline void drive_led(bool on) {
  bitWrite(PORTB, PB5, on);
  bitSet(DDRB, PB5);
}
