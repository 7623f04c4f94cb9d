// Sites as people and scripts read them.
#pragma once

#include <stdio.h>

#include "site/sites.h"

void probe_sites_print(const struct probe_sites *sites, FILE *out);
void probe_sites_print_json(const struct probe_sites *sites, FILE *out);

// A string to free, safe for a terminal: "inlined in main at app.c:12".
char *site_title(const struct probe_site *site);
// Appends "exact", or "approximate (loop, merged)".
void site_append_accuracy(const struct probe_site *site, struct buffer *out);
// Explains each kind of doubt that one of the sites has.
void probe_sites_append_legend(const struct probe_sites *sites, struct buffer *out);
