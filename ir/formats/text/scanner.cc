#include "ir/formats/text/scanner.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <utility>

#include "absl/strings/escaping.h"
#include "ir/formats/near_name.h"
#include "ir/status.h"

namespace hilo {
namespace {

constexpr size_t kNone = std::string_view::npos;

constexpr auto kContinuesWord = [] {
  std::array<bool, 256> table{};
  for (int c = 0; c < 128; ++c) table[c] = ContinuesWord(static_cast<char>(c));
  return table;
}();

bool IsSpace(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

std::string_view LeadingWord(std::string_view text) {
  size_t size = 0;
  while (size < text.size() && kContinuesWord[static_cast<uint8_t>(text[size])]) ++size;
  return text.substr(0, size);
}

std::string Describe(std::string_view rest) {
  if (rest.empty()) return "the end of the file; is it truncated?";
  for (std::string_view quote : {"\u201c", "\u201d", "\u2018", "\u2019"}) {
    if (rest.starts_with(quote)) return "a typographic quote; write a straight one (\")";
  }
  if (rest.starts_with("\u00a0")) return "a no-break space; write a plain one";
  if (rest[0] == '"') return "a string";
  if (rest[0] < ' ' || rest[0] > '~') {
    return StrCat("the byte 0x", absl::Hex(static_cast<uint8_t>(rest[0]), absl::kZeroPad2));
  }
  const size_t word =
      rest[0] == '%' || ContinuesWord(rest[0]) ? LeadingWord(rest.substr(1)).size() : 0;
  return Quoted(rest.substr(0, 1 + word));
}

}  // namespace

char Scanner::SkipAndPeek() {
  while (true) {
    const char c = Adjacent();
    if (IsSpace(c)) {
      ++at_;
    } else if (c != '/' || !SkipComment()) {
      return c;
    }
  }
}

bool Scanner::SkipComment() {
  if (rest().starts_with("//")) {
    at_ = std::min(text_.find('\n', at_), text_.size());
    return true;
  }
  if (!rest().starts_with("/*")) return false;
  const size_t end = text_.find("*/", at_ + 2);
  if (end == kNone) Fail(at_, "this comment is never closed");
  Seek(end + 2);
  return true;
}

void Scanner::SkipString() {
  for (size_t end = text_.find('"', at_ + 1); end != kNone; end = text_.find('"', end + 1)) {
    size_t backslashes = 0;
    while (text_[end - 1 - backslashes] == '\\') ++backslashes;
    if (backslashes % 2 == 0) return Seek(end + 1);
  }
  Fail(at_, "this string has no closing quote");
}

bool Scanner::Accept(std::string_view symbol) {
  Peek();
  if (!rest().starts_with(symbol)) return false;
  at_ += symbol.size();
  return true;
}

bool Scanner::AcceptWord(std::string_view word) {
  if (Peek() != word[0] || PeekWord() != word) return false;
  at_ += word.size();
  return true;
}

void Scanner::Expect(std::string_view symbol) {
  if (!Accept(symbol)) FailExpecting(Quoted(symbol));
}

std::string_view Scanner::PeekWord() {
  return StartsWord(Peek()) ? LeadingWord(rest()) : std::string_view();
}

std::string_view Scanner::Word(std::string_view what) {
  const std::string_view word = PeekWord();
  if (word.empty()) FailExpecting(what);
  at_ += word.size();
  // A byte that cannot be in HLO text is reported here. Otherwise the error would blame the half of
  // a word that comes before it.
  if (const auto next = static_cast<uint8_t>(Adjacent());
      at_ < text_.size() && (next > '~' || (next < ' ' && !IsSpace(Adjacent())))) {
    Fail(at_, "the word ", Quoted(word), " runs into ", Describe(rest()));
  }
  return word;
}

std::string_view Scanner::Name(std::string_view what) {
  Accept('%');
  return Word(what);
}

std::string_view Scanner::Key() {
  const std::string_view key = Word("the name of an attribute");
  Expect('=');
  return key;
}

int64_t Scanner::Integer() {
  const char* begin = text_.data() + Mark();
  int64_t value = 0;
  const auto [end, error] = std::from_chars(begin, text_.data() + text_.size(), value);
  if (error == std::errc::result_out_of_range) {
    Fail(at_, Quoted({begin, end}), " is too large for a 64-bit integer");
  } else if (error != std::errc()) {
    FailExpecting("an integer");
  }
  Seek(end - text_.data());
  return value;
}

int32_t Scanner::Integer32() {
  const size_t start = Mark();
  const int64_t value = Integer();
  if (std::in_range<int32_t>(value)) return static_cast<int32_t>(value);
  Fail(start, value, " is too large for a 32-bit integer");
  return 0;
}

double Scanner::Float() {
  const char* begin = text_.data() + Mark();
  double value = 0;
  const auto [end, error] = std::from_chars(begin, text_.data() + text_.size(), value);
  if (error == std::errc::result_out_of_range) {
    // Too small a number is a zero, and too large a one an error.
    value = std::strtod(std::string(begin, end).c_str(), nullptr);
    if (std::abs(value) > 1) Fail(at_, Quoted({begin, end}), " is out of range for any float type");
  } else if (error != std::errc()) {
    FailExpecting("a number");
  }
  Seek(end - text_.data());
  return value;
}

bool Scanner::Boolean() {
  if (AcceptWord("true")) return true;
  if (!AcceptWord("false")) FailExpecting("true or false");
  return false;
}

std::string Scanner::String() {
  const size_t start = Mark();
  if (Adjacent() != '"') FailExpecting("a string");
  if (ok()) SkipString();
  if (!ok()) return "";
  const std::string_view inside = text_.substr(start + 1, at_ - start - 2);
  if (inside.find('\\') == kNone) return std::string(inside);
  std::string value;
  std::string error;
  if (!absl::CUnescape(ToAbsl(inside), &value, &error)) {
    Fail(start, "this string has a bad escape: ", Quoted(error));
  }
  return value;
}

Int64s Scanner::Integers(char open, char close) {
  Int64s values;
  List(open, close, [&] { values.push_back(Integer()); });
  return values;
}

void Scanner::List(char open, char close, absl::FunctionRef<void()> read_element) {
  Expect(open);
  if (!ok() || Accept(close)) return;
  do {
    read_element();
  } while (Accept(','));
  if (!Accept(close)) FailExpecting(StrCat("',' or '", close, "'"));
}

void Scanner::Record(absl::FunctionRef<bool(std::string_view key)> read_value) {
  Expect('{');
  while (ok() && !Accept('}')) {
    const size_t start = Mark();
    const std::string_view key = Key();
    if (!read_value(key)) Fail(start, "unknown field ", Quoted(key));
    Accept(',');
  }
}

std::string_view Scanner::Balanced(char open, char close, bool has_comments) {
  const size_t start = Mark();
  Expect(open);
  int64_t depth = 1;
  while (at_ < text_.size()) {
    const char c = text_[at_];
    if (c == '"') {
      SkipString();
    } else if (c != '/' || !has_comments || !SkipComment()) {
      ++at_;
      depth += (c == open) - (c == close);
      if (depth == 0) return Since(start);
    }
  }
  Fail(start, "this '", open, "' is unclosed at the end of the file");
  return {};
}

std::string_view Scanner::RawValue() {
  const size_t start = Mark();
  if (Adjacent() == '{') return Balanced('{', '}');
  if (Adjacent() == '"') {
    SkipString();
  } else if (ContinuesWord(Adjacent())) {
    do {
      at_ += LeadingWord(rest()).size();
    } while (AcceptAdjacent('+'));  // As in 1e+06.
  } else {
    FailExpecting("a value");
  }
  return ok() ? Since(start) : std::string_view();
}

void Scanner::FailExpecting(std::string_view what) {
  if (!ok()) return;
  // If the text ends too soon, the error points at the last thing in it.
  const size_t offset = AtEnd() ? text_.find_last_not_of(" \t\r\n") + 1 : at_;
  Fail(offset, "expected ", what, ", found ", Describe(rest()));
}

void Scanner::SetFailure(size_t offset, std::string message) {
  failed_ = true;
  failure_offset_ = offset;
  failure_ = std::move(message);
  at_ = text_.size();
}

absl::Status Scanner::status() const { return ok() ? absl::OkStatus() : InvalidArgument(failure_); }

TextPosition Scanner::PositionOf(size_t offset) {
  if (offset < counted_) {
    counted_ = line_start_ = 0;
    line_ = 1;
  }
  const std::string_view before = text_.substr(0, offset);
  for (size_t end = before.find('\n', counted_); end != kNone; end = before.find('\n', end + 1)) {
    ++line_;
    line_start_ = end + 1;
  }
  counted_ = offset;
  return {line_, static_cast<int32_t>(offset - line_start_ + 1)};
}

void AppendInteger(std::string& out, int64_t value) {
  char digits[24];
  out.append(digits, std::to_chars(digits, std::end(digits), value).ptr - digits);
}

void AppendFloat(std::string& out, double value) {
  char text[32];
  out.append(text,
             std::to_chars(text, std::end(text), value, std::chars_format::general).ptr - text);
}

void AppendIntegers(std::string& out, Int64Span values, char open, char close) {
  out += open;
  for (size_t i = 0; i < values.size(); ++i) {
    if (i > 0) out += ',';
    AppendInteger(out, values[i]);
  }
  out += close;
}

void AppendWordOrString(std::string& out, std::string_view key) {
  const bool is_word = !key.empty() && StartsWord(key[0]) && LeadingWord(key) == key;
  is_word ? StrAppend(out, key) : AppendString(out, key);
}

void AppendString(std::string& out, std::string_view value) {
  StrAppend(out, '"', absl::CEscape(ToAbsl(value)), '"');
}

}  // namespace hilo
