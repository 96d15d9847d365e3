// A cursor over HLO text, which skips spaces and comments and reads one piece at a time.
//
// There is no token stream, because what a run of characters means depends on where it stands:
// `1x2`, `0_1`, `b01f_01io->b01f` and raw JSON are each read by the code that expects them.
//
// The first failure sticks and moves the cursor to the end, after which every read gives an empty
// value. So a reader is straight-line code, which asks ok() only before it relies on a value.
#ifndef HILO_IR_FORMATS_TEXT_SCANNER_H_
#define HILO_IR_FORMATS_TEXT_SCANNER_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "ir/instruction.h"
#include "ir/str_cat.h"

namespace hilo {

constexpr bool IsDigit(char c) { return c >= '0' && c <= '9'; }
constexpr bool StartsWord(char c) { return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_'; }
constexpr bool ContinuesWord(char c) { return StartsWord(c) || IsDigit(c) || c == '.' || c == '-'; }

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  // The next character that is neither space nor comment, or '\0' at the end.
  char Peek() {
    if (Adjacent() == ' ') ++at_;
    const char c = Adjacent();
    return c > '/' || c == '%' || c == ',' || c == '(' || c == ')' ? c : SkipAndPeek();
  }
  // The character at the cursor, with nothing skipped.
  char Adjacent() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  bool AtEnd() { return Peek() == '\0' && at_ == text_.size(); }

  // The offset of the next piece, to point a message at or to come back to.
  size_t Mark() {
    Peek();
    return at_;
  }
  size_t offset() const { return at_; }
  void Seek(size_t offset) {
    if (ok()) at_ = offset;
  }
  std::string_view Since(size_t offset) const { return text_.substr(offset, at_ - offset); }
  std::string_view rest() const { return text_.substr(at_); }
  std::string_view text() const { return text_; }

  bool Accept(char c) { return Peek() == c && AcceptAdjacent(c); }
  bool AcceptAdjacent(char c) { return Adjacent() == c && (++at_, true); }
  bool Accept(std::string_view symbol);
  bool AcceptWord(std::string_view word);
  void Expect(char c) {
    if (!Accept(c)) Expect(std::string_view(&c, 1));
  }
  void Expect(std::string_view symbol);

  // `what` describes the piece, for the message if it is missing: "an opcode".
  std::string_view Word(std::string_view what);
  std::string_view PeekWord();                   // Empty if no word is next.
  std::string_view Name(std::string_view what);  // A word after an optional '%'.
  std::string_view Key();                        // A word and the '=' after it.
  int64_t Integer();
  int32_t Integer32();
  double Float();
  bool Boolean();
  std::string String();  // Unquoted and unescaped.
  Int64s Integers(char open = '{', char close = '}');
  // Reads `open`, elements with commas between them, and `close`.
  void List(char open, char close, absl::FunctionRef<void()> read_element);
  // Reads `{key=value key=value}`, with or without commas. `read_value` says if it knows the key.
  void Record(absl::FunctionRef<bool(std::string_view key)> read_value);
  // The text from `open` to the `close` that matches it. Strings are stepped over, and so are
  // comments unless the text is in another language.
  std::string_view Balanced(char open, char close, bool has_comments = true);
  // Any attribute's value as written: braces, a string or a bare word or number.
  std::string_view RawValue();

  bool ok() const { return !failed_; }
  template <typename... Pieces>
  void Fail(size_t offset, const Pieces&... pieces) {
    if (ok()) SetFailure(offset, StrCat(pieces...));
  }
  void FailExpecting(std::string_view what);  // "expected WHAT, found ..."
  const std::string& failure() const { return failure_; }
  TextPosition failure_position() { return PositionOf(failure_offset_); }
  // For text that is no file: the failure with no position.
  absl::Status status() const;

  // Costs the distance from the offset of the last call, if that was not further on.
  TextPosition PositionOf(size_t offset);

 private:
  char SkipAndPeek();
  bool SkipComment();
  void SkipString();
  void SetFailure(size_t offset, std::string message);

  std::string_view text_;
  size_t at_ = 0;
  bool failed_ = false;
  size_t failure_offset_ = 0;
  std::string failure_;
  // The lines before `counted_` are known.
  size_t counted_ = 0;
  size_t line_start_ = 0;
  int32_t line_ = 1;
};

// The counterparts of Scanner::Integer, Float, Integers and String.
void AppendInteger(std::string& out, int64_t value);
void AppendFloat(std::string& out, double value);
void AppendIntegers(std::string& out, Int64Span values, char open = '{', char close = '}');
void AppendString(std::string& out, std::string_view value);
// For a key, which in a proto can be anything. XLA prints it bare, and may then fail to read it.
void AppendWordOrString(std::string& out, std::string_view key);

}  // namespace hilo

#endif  // HILO_IR_FORMATS_TEXT_SCANNER_H_
