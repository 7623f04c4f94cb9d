#pragma once

// How the mappings of a running process are read.
enum maps_source {
    MAPS_AUTO,  // the ioctl where the kernel has it
    MAPS_QUERY, // the PROCMAP_QUERY ioctl
    MAPS_TEXT,  // the text of /proc/PID/maps
};

#define MAPS_SOURCE_NAMES ((const char *const[]){"auto", "query", "text", NULL})
