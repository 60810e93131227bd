#include <stddef.h>
#include <stdint.h>

// Reads the words as two streams, and does nothing that could take longer.
uint64_t read_memory(const uint64_t *words, size_t count) {
  uint64_t sum = 0;
  for (size_t i = 0; i < count / 2; ++i)
    sum ^= words[i] ^ words[count / 2 + i];
  return sum;
}
