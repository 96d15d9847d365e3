// Where an instruction came from: in the user's program (Metadata), and in the module that Hilo
// was given (Origin).
#ifndef HILO_IR_METADATA_H_
#define HILO_IR_METADATA_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace hilo {

// XLA's OpMetadata. A source position is either here or behind `stack_frame_id`.
struct Metadata {
  std::string op_type;
  std::string op_name;
  std::string source_file;
  int32_t source_line = 0;
  int32_t source_end_line = 0;
  int32_t source_column = 0;
  int32_t source_end_column = 0;
  int32_t stack_frame_id = 0;  // 0 for none.
  std::string deduplicated_name;
  std::string scheduling_name;
  std::string other;  // The fields that have no member above, as text.
  bool operator==(const Metadata&) const = default;
};

// The tables behind `stack_frame_id`. Ids count from 1, and 0 means none.
struct StackFrameIndex {
  struct FileLocation {
    int32_t file_name_id = 0;
    int32_t function_name_id = 0;
    int32_t line = 0;
    int32_t end_line = 0;
    int32_t column = 0;
    int32_t end_column = 0;
  };
  struct Frame {
    int32_t file_location_id = 0;
    int32_t parent_frame_id = 0;  // HLO text writes this plus one.
  };

  std::vector<std::string> file_names;
  std::vector<std::string> function_names;
  std::vector<FileLocation> file_locations;
  std::vector<Frame> frames;
};

// An instruction of the input module. It outlives the instruction, and no pass changes it.
struct Origin {
  std::string instruction;
  std::string computation;
  std::shared_ptr<const Metadata> metadata;  // May be null.
  std::shared_ptr<const Origin> caller;      // The call through which it was inlined, or null.
};

struct SourceLocation {
  std::string file;
  std::string function;  // May be empty.
  int line = 0;
  std::string ToString() const;  // "train.py:41"
};

// The user's call stack at an instruction, innermost first. Empty if it has no source position.
std::vector<SourceLocation> CallStack(const Metadata& metadata, const StackFrameIndex& index);
// Likewise, from the nearest caller that has a position if the origin itself has none.
std::vector<SourceLocation> CallStack(const Origin& origin, const StackFrameIndex& index);

}  // namespace hilo

#endif  // HILO_IR_METADATA_H_
