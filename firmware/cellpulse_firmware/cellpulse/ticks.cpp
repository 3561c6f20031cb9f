#include "ticks.h"

#include <avr/sleep.h>
#include <avr/wdt.h>
#include <util/atomic.h>

#include "pins.h"

uint32_t now_ms;
volatile uint32_t last_words __attribute__((section(".noinit")));

static const uint8_t HUNG_TICKS = 15;
static volatile uint8_t waiting_ticks;

static void stop_watchdog() {
  MCUSR = 0;
  wdt_disable();
}

// The old Nano's bootloader never stops the chip's watchdog, so after a reset by that it loops
// until the power is cut. This restart does not pass through the bootloader.
static void restart() {
  drive_gate(false);
  if (last_words == LOAD_WAS_ON) last_words = HUNG_WITH_LOAD;
  TIMSK1 = UCSR0B = TWCR = ADCSRA = 0;
  asm volatile("jmp 0");
}

ISR(TIMER1_COMPA_vect) {
  waiting_ticks++;
  if (waiting_ticks >= HUNG_TICKS) restart();
}

void ticks_begin() {
  drive_gate(false);
  stop_watchdog();
}

void ticks_start() {
  TCCR1A = 0;
  TCCR1B = _BV(WGM12) | _BV(CS11);
  OCR1A = F_CPU / 8 / 1000 * TICK_MS - 1;
  TCNT1 = 0;
  TIMSK1 = _BV(OCIE1A);
  wdt_enable(WDTO_250MS);  // for a hang that stops interrupts too
}

bool take_tick() {
  uint8_t ticks;
  ATOMIC_BLOCK(ATOMIC_FORCEON) {
    ticks = waiting_ticks;
    waiting_ticks = 0;
  }
  if (!ticks) return false;
  now_ms += ticks * TICK_MS;
  wdt_reset();
  return true;
}

void doze() {
  if (!waiting_ticks) sleep_mode();
}

void nap_us(uint16_t length_us) {
  const uint16_t start_us = micros();
  while (uint16_t(micros() - start_us) < length_us) sleep_mode();
}
