// How an attempt to deliver one profile ends.
#pragma once

enum upload_result {
    UPLOAD_DELIVERED,
    UPLOAD_REFUSED, // the backend objects to this profile, or for now to all
    UPLOAD_DENIED,  // the credentials or the URL are wrong; it stays in the backlog
    UPLOAD_FAILED,  // the network or the backend is in trouble; it stays in the backlog
    UPLOAD_RESULT_COUNT,
};

// As in metric labels: "delivered".
const char *upload_result_name(enum upload_result result);
