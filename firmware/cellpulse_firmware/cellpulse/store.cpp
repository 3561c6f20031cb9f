#include "store.h"

#include <avr/eeprom.h>
#include <util/crc16.h>

#include "report.h"
#include "ticks.h"

static const uint16_t COPY_BYTES = 256;

static uint16_t checksum(uint8_t version, const void* record, uint8_t size) {
  uint16_t crc = _crc_xmodem_update(0xFFFF, version);
  for (uint8_t k = 0; k < size; k++) {
    crc = _crc_xmodem_update(crc, static_cast<const uint8_t*>(record)[k]);
  }
  return crc;
}

// A byte takes 3.3 ms, in which samples must go on being taken and sent.
static void write_bytes(uint8_t* to, const void* bytes, uint8_t size) {
  for (uint8_t k = 0; k < size; k++) {
    eeprom_update_byte(to + k, static_cast<const uint8_t*>(bytes)[k]);
    do {
      keep_watch();
      report_next();
    } while (!eeprom_is_ready());
  }
}

bool store_read(uint16_t address, uint8_t version, void* record, uint8_t size) {
  for (uint8_t copy = 0; copy < 2; copy++) {
    const uint8_t* from = reinterpret_cast<uint8_t*>(address + copy * COPY_BYTES);
    uint16_t crc;
    eeprom_read_block(record, from + 1, size);
    eeprom_read_block(&crc, from + 1 + size, sizeof crc);
    if (eeprom_read_byte(from) == version && crc == checksum(version, record, size)) return true;
  }
  return false;
}

void store_write(uint16_t address, uint8_t version, const void* record, uint8_t size) {
  const uint16_t crc = checksum(version, record, size);
  for (uint8_t copy = 0; copy < 2; copy++) {
    uint8_t* to = reinterpret_cast<uint8_t*>(address + copy * COPY_BYTES);
    write_bytes(to, &version, 1);
    write_bytes(to + 1, record, size);
    write_bytes(to + 1 + size, &crc, sizeof crc);
  }
}
