// A POST whose body is the .pb.gz file.
#include "output/upload/protocol.h"

const struct protocol PLAIN_PROTOCOL = {
    .route = "",
    .headers = (const char *const[]){"Content-Type: application/octet-stream", NULL},
};
