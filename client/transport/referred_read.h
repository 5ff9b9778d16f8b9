#pragma once

#include "client/transport/reply.h"
#include "wire/referral.h"

namespace warmstore {

// Reads what `referral` names from the server's files into `reply`'s targets, verified and on
// every core. The files are opened with this process's own rights, so it learns nothing that it
// could not have read anyway: NOT_FOUND or PERMISSION_DENIED say that they are out of its reach.
absl::Status ReadReferred(const Referral& referral, const Reply& reply);

}  // namespace warmstore
