// Records in EEPROM. Each is a format version, its bytes and a CRC-16, and is kept twice, so that
// losing power while one copy is written leaves the other.
#pragma once
#include <Arduino.h>

const uint16_t SETTINGS_ADDRESS = 0, MEMORY_ADDRESS = 512;

bool store_read(uint16_t address, uint8_t version, void* record, uint8_t size);
void store_write(uint16_t address, uint8_t version, const void* record, uint8_t size);
