#pragma once

namespace warmstore {

// Sends the log to stderr: as lines for people, or as one JSON object on each line.
void StartLogging(bool as_json);

}  // namespace warmstore
