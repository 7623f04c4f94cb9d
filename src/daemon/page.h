// The routes of the flame graph page.
#pragma once

#include "daemon/endpoint.h"

// The exit status of `profd query` when a range holds no profile.
#define PAGE_EXIT_NOT_FOUND 3

void route_page(const struct request *request, struct response *response);
void route_page_timeline(const struct request *request, struct response *response);
void route_page_graph(const struct request *request, struct response *response);
void route_page_pprof(const struct request *request, struct response *response);
