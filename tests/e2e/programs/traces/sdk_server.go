// An HTTP server on loopback, traced by OpenTelemetry's SDK with Pyroscope's bridge, and its client.
// One request in a hundred is slow, and its trace's id is printed.
package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"syscall"
	"time"

	bridge "github.com/grafana/otel-profiling-go"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

var sum int

func spin(rounds int) {
	for i := 0; i < rounds; i++ {
		sum = sum*31 + i
	}
}

//go:noinline
func render_page() { spin(500_000) }

//go:noinline
func rebuild_index() { spin(100_000_000) }

//go:noinline
func wait_for_disk() {
	left := syscall.NsecToTimespec(int64(50 * time.Millisecond))
	for syscall.Nanosleep(&left, &left) != nil {
	}
}

func main() {
	tracer := bridge.NewTracerProvider(sdk.NewTracerProvider()).Tracer("shop")
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		_, span := tracer.Start(request.Context(), "GET /cart")
		defer span.End()
		render_page()
		if request.URL.RawQuery == "99" {
			rebuild_index()
			wait_for_disk()
			fmt.Println(span.SpanContext().TraceID())
		}
	}))
	count, _ := strconv.Atoi(os.Args[1])
	for number := 0; number < count; number++ {
		response, err := server.Client().Get(fmt.Sprint(server.URL, "?", number%100))
		if err != nil {
			panic(err)
		}
		response.Body.Close()
	}
}
