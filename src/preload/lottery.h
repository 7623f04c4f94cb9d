// Every allocated byte has the same small chance, and an allocation is sampled if one of its bytes
// wins. All is done in integers, so a program's floating-point flags stay as they are.
#pragma once

#include <stdint.h>

// One byte in 512 KiB wins.
#define INTERVAL_BITS 19

// A start for the dice that no other thread has had, nor a process with another `salt`. Never 0.
uint64_t lottery_seed(uint64_t salt);
// How many bytes lose before the next one wins.
uint64_t lottery_draw(uint64_t *dice);
// The bytes that a sampled allocation stands for: its size, divided by its chance.
uint64_t lottery_weigh(uint64_t size);
