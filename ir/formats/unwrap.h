// Removes what may be around a module in a user's file: gzip, quotes, a log's prefixes. Lines keep
// their numbers, so that a message still points into the file.
#ifndef HILO_IR_FORMATS_UNWRAP_H_
#define HILO_IR_FORMATS_UNWRAP_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace hilo {

bool IsGzip(std::string_view bytes);
// Fails rather than give more than `most_bytes`.
absl::StatusOr<std::string> Gunzip(std::string_view bytes, int64_t most_bytes);

// "a tar archive" or the like, if the file is one that people mistake for a module. Else empty.
std::string_view OtherFormat(std::string_view bytes);

inline constexpr std::string_view kMlirBytecodeMagic = "ML\xefR";

// Whether the file is a serialized jax.export.Exported: a flatbuffer around StableHLO's bytecode.
bool IsJaxExport(std::string_view bytes);

// Removes a byte order mark, and turns UTF-16 that has one into UTF-8.
absl::Status DecodeByteOrderMark(std::string& text);

// Turns CRLF into LF. If the text does not start as HLO does, also removes the quotes of a Python
// string, a Markdown fence with the prose around it, and whatever a logger put before each line.
void UnwrapText(std::string& text);

}  // namespace hilo

#endif  // HILO_IR_FORMATS_UNWRAP_H_
