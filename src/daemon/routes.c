#include "daemon/routes.h"

#include "base/clock.h"
#include "base/units.h"
#include "daemon/page.h"
#include "profile/pprof.h"
#include "profile/private_labels.h"

// As in Go's net/http/pprof.
#define DEFAULT_CAPTURE_SECONDS 30
#define MAX_CAPTURE_SECONDS 600

// The one ill that a restart can mend.
static void route_sampling(const struct request *request, struct response *response)
{
    if (daemon_status(request_daemon(request)).is_sampling)
        buffer_puts(&response->body, "ok\n");
    else
        response_fail(response, 503, "sampling has stalled");
}

// An outage of the backend is not among the ills, as it is not this host's.
static void route_health(const struct request *request, struct response *response)
{
    struct daemon_status status = daemon_status(request_daemon(request));
    if (status.is_sampling && status.last_write_failed)
        response_fail(response, 503, "profiles cannot be stored (the log says why)");
    else
        route_sampling(request, response);
}

static void route_profile(const struct request *request, struct response *response)
{
    const char *text = request_parameter(request, "seconds");
    uint64_t seconds = DEFAULT_CAPTURE_SECONDS;
    if (text && parse_number(text, 1, MAX_CAPTURE_SECONDS, &seconds, NULL) < 0) {
        response_fail(response, 400, "seconds must be a whole number from 1 to %d",
                      MAX_CAPTURE_SECONDS);
        return;
    }
    struct feed *feed = daemon_feed(request_daemon(request));
    struct capture *capture = capture_begin(feed, KIND_CPU);
    if (!capture) {
        response_fail(response, 429, "too many profiles are being taken (try again later)");
        return;
    }
    bool is_complete = request_wait(request, clock_monotonic() + seconds * SECOND);
    CLEANUP(profile_freep) struct profile *profile = capture_end(feed, capture);
    if (!is_complete || !profile) {
        response_fail(response, 503, "the profile was cut short");
        return;
    }
    // It is for scrapers.
    private_labels_drop(&profile, &(string_list){0});
    response->content_type = "application/octet-stream";
    response->file_name = "profile.pb.gz";
    pprof_encode(profile, true, &response->body);
}

// `go tool pprof` asks here about files that lack names, and drops the profile if that fails. All
// the names that profd has are in the profile already.
static void route_symbol(UNUSED const struct request *request, struct response *response)
{
    buffer_puts(&response->body, "num_symbols: 0\n");
}

#define PARAMETERS(...)                                                                            \
    .parameters = (const char *const[])                                                            \
    {                                                                                              \
        __VA_ARGS__, NULL                                                                          \
    }

const struct route ROUTES[] = {
    {"/", route_page, .advice = "the page keeps its view after the # of its address",
     .needs_token = true},
    {"/api/timeline", route_page_timeline, PARAMETERS("kind", "since", "until", "last"),
     .needs_token = true},
    {"/api/graph", route_page_graph,
     PARAMETERS("kind", "since", "until", "base_since", "base_until", "service", "by", "type",
                "growth", "raw", "id"),
     .needs_token = true},
    {"/api/pprof", route_page_pprof, PARAMETERS("kind", "since", "until", "service", "id"),
     .advice = "profd report has more filters", .needs_token = true},
    {"/metrics", route_metrics, .needs_token = false},
    {"/healthz", route_health, .needs_token = false},
    {"/healthz/sampling", route_sampling, .needs_token = false},
    {"/debug/pprof/profile", route_profile, PARAMETERS("seconds"),
     .advice = "it profiles all processes; choose among them with profd report --where pid=N",
     .needs_token = true},
    {"/debug/pprof/symbol", route_symbol, .needs_token = true, .takes_post = true},
    {0},
};
