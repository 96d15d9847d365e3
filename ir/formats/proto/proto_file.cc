#include "ir/formats/proto/proto_file.h"

#include <algorithm>
#include <utility>

#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "ir/formats/proto/module_codec.h"
#include "ir/formats/proto/shape_codec.h"
#include "ir/formats/text/scanner.h"
#include "ir/status.h"
#include "ir/verifier.h"

namespace hilo {
namespace {

// Protobuf's limit for the binary form.
constexpr int kDeepestMessage = 100;

class FirstError : public google::protobuf::io::ErrorCollector {
 public:
  explicit FirstError(const ParseOptions& options) : options_(options) {}

  void AddError(int line, int column, const std::string& message) override {
    constexpr size_t kLongestMessage = 400;
    status_.Update(
        InvalidArgument(options_.file_name, ":", line + options_.first_line, ":", column + 1,
                        ": error: in this text proto: ", message.substr(0, kLongestMessage)));
  }
  const absl::Status& status() const { return status_; }

 private:
  const ParseOptions& options_;
  absl::Status status_;
};

// The name of the first field of a text proto, or nothing if `text` does not start as one does.
std::string_view FirstField(std::string_view text) {
  Scanner in(text);
  while (in.Accept('#')) in.Seek(std::min(text.find('\n', in.offset()), text.size()));
  const std::string_view field = in.Word("");
  if (in.Accept(':')) return field;
  // HLO text can start in the same way: `hlo { x = ...` is a computation named hlo.
  const bool opens_message =
      in.Accept('{') && !in.Word("").empty() && (in.Accept(':') || in.Accept('{'));
  return opens_message ? field : std::string_view();
}

template <typename Message>
bool HasField(std::string_view name) {
  return Message::descriptor()->FindFieldByName(std::string(name)) != nullptr;
}

absl::StatusOr<ModuleFile> Convert(const hlo::Snapshot& proto, bool is_snapshot, bool verify) {
  ModuleFile file;
  HILO_ASSIGN_OR_RETURN(file.module, FromProto(proto.hlo().hlo_module()));
  if (verify) HILO_RETURN_IF_ERROR(Verify(*file.module));
  // A snapshot may be taken without the arguments.
  if (is_snapshot && (proto.arguments_size() > 0 || file.module->entry()->parameters().empty())) {
    file.arguments.emplace();
  }
  for (const hlo::Literal& argument : proto.arguments()) {
    absl::StatusOr<Literal> literal = FromProto(argument);
    HILO_RETURN_IF_ERROR(
        WithContext(literal.status(), StrCat("argument ", file.arguments->size())));
    file.arguments->push_back(*std::move(literal));
  }
  if (proto.has_result()) {
    absl::StatusOr<Literal> literal = FromProto(proto.result());
    HILO_RETURN_IF_ERROR(WithContext(literal.status(), "the recorded result"));
    file.result = *std::move(literal);
  }
  return file;
}

absl::StatusOr<ModuleFile> Convert(const hlo::Snapshot& proto, bool is_snapshot,
                                   const ParseOptions& options) {
  absl::StatusOr<ModuleFile> file = Convert(proto, is_snapshot, options.verify);
  if (file.ok()) return file;
  return WithContext(file.status(), StrCat(options.file_name, ": error"));
}

}  // namespace

// All three messages start with field 1, 2 or 3, and soon have the tag of a name or a shape. Text
// may start with the first of these bytes, a line feed, but has neither of the others.
bool IsBinaryProto(std::string_view bytes) {
  constexpr size_t kEnough = 4096;
  return bytes.find_first_of("\x0a\x12\x1a") == 0 &&
         bytes.substr(0, kEnough).find_first_of("\x12\x1a") != std::string_view::npos;
}

bool IsTextProto(std::string_view text) {
  const std::string_view field = FirstField(text);
  return HasField<hlo::Snapshot>(field) || HasField<hlo::Dump>(field) ||
         HasField<hlo::Module>(field);
}

// The three messages nest, each in field 1 of the next: snapshot, HloProto, module. They are tried
// from the largest down. A wrong guess may parse, but it finds no computations.
absl::StatusOr<ModuleFile> ParseBinaryProto(const std::string& bytes, const ParseOptions& options) {
  hlo::Snapshot proto;
  const auto holds_module = [&](google::protobuf::Message* message) {
    return message->ParseFromString(bytes) && proto.hlo().hlo_module().computations_size() > 0;
  };
  if (holds_module(&proto)) return Convert(proto, /*is_snapshot=*/true, options);
  proto.Clear();
  if (holds_module(proto.mutable_hlo()) ||
      holds_module(proto.mutable_hlo()->mutable_hlo_module())) {
    return Convert(proto, /*is_snapshot=*/false, options);
  }
  return InvalidArgument(options.file_name,
                         ": error: this binary file is no HloModuleProto, HloProto or HloSnapshot; "
                         "is it truncated?");
}

absl::StatusOr<ModuleFile> ParseTextProto(const std::string& text, const ParseOptions& options) {
  hlo::Snapshot proto;
  const std::string_view field = FirstField(text);
  google::protobuf::Message* message = &proto;
  if (HasField<hlo::Dump>(field)) message = proto.mutable_hlo();
  if (HasField<hlo::Module>(field)) message = proto.mutable_hlo()->mutable_hlo_module();
  FirstError error(options);
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kDeepestMessage);
  if (!parser.ParseFromString(text, message)) {
    error.AddError(0, 0, "it cannot be read");
    return error.status();
  }
  return Convert(proto, message == &proto, options);
}

}  // namespace hilo
