#include "ir/formats/text/attribute_text.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "ir/formats/near_name.h"
#include "ir/formats/text/literal_text.h"
#include "ir/formats/text/sharding_text.h"
#include "ir/formats/text/vocabulary.h"
#include "ir/formats/text/window_text.h"
#include "ir/schema.h"
#include "ir/status.h"

namespace hilo {
namespace {

// The codec of `id` must be one that holds a T.
template <typename T>
Attribute Make(AttributeId id, T value) {
  return Attribute(AttributeKey<T>{id}, std::move(value));
}

// Returns the word's position. Like XLA, takes it in any case.
size_t ReadKeyword(Scanner& in, AttributeId id) {
  const Words words = KeywordsOf(id);
  const size_t start = in.Mark();
  const std::string_view word = in.Word(StrCat("a value for ", id));
  for (size_t i = 0; i < words.size(); ++i) {
    if (absl::EqualsIgnoreCase(ToAbsl(word), ToAbsl(words[i]))) return i;
  }
  const std::string near = DidYouMean(word, words);
  in.Fail(start, Quoted(word), " is no value of ", id,
          near.empty() ? "; use one of " + StrJoin(words.subspan(words[0].empty()), ", ") : near);
  return 0;
}

// {high,default}
Precisions ReadPrecisions(Scanner& in) {
  Precisions precisions;
  in.List('{', '}', [&] {
    precisions.push_back(static_cast<Precision>(ReadKeyword(in, AttributeId::kOperandPrecision)));
  });
  return precisions;
}

void AppendPrecisions(std::string& out, const Precisions& precisions) {
  std::vector<std::string_view> words;
  for (Precision precision : precisions) {
    words.push_back(KeywordsOf(AttributeId::kOperandPrecision)[static_cast<size_t>(precision)]);
  }
  StrAppend(out, "{", StrJoin(words), "}");
}

// {mode=highest} or {tolerance={atol=0,rtol=0,ulps=10}}
ResultAccuracy ReadResultAccuracy(Scanner& in) {
  ResultAccuracy accuracy;
  in.Record([&](std::string_view kind) {
    if (kind == "mode")
      accuracy = {.is_highest = ReadKeyword(in, AttributeId::kResultAccuracy) != 0};
    if (kind != "tolerance") return kind == "mode";
    ResultAccuracy::Tolerance tolerance;
    in.Record([&](std::string_view key) {
      if (key == "atol") tolerance.atol = in.Float();
      if (key == "rtol") tolerance.rtol = in.Float();
      if (key == "ulps") tolerance.ulps = in.Integer();
      return key == "atol" || key == "rtol" || key == "ulps";
    });
    accuracy = {.tolerance = tolerance};
    return true;
  });
  return accuracy;
}

void AppendResultAccuracy(std::string& out, const ResultAccuracy& accuracy) {
  if (!accuracy.tolerance) {
    return StrAppend(out, "{mode=", accuracy.is_highest ? "highest" : "default", "}");
  }
  out += "{tolerance={atol=";
  AppendFloat(out, accuracy.tolerance->atol);
  out += ",rtol=";
  AppendFloat(out, accuracy.tolerance->rtol);
  StrAppend(out, ",ulps=", accuracy.tolerance->ulps, "}}");
}

Int64Lists ReadIntegerLists(Scanner& in) {
  Int64Lists lists;
  in.List('{', '}', [&] { lists.push_back(in.Integers()); });
  return lists;
}

void AppendIntegerLists(std::string& out, const Int64Lists& lists) {
  out += '{';
  for (size_t i = 0; i < lists.size(); ++i) {
    if (i > 0) out += ',';
    AppendIntegers(out, lists[i]);
  }
  out += '}';
}

// A quoted string, or a bare dictionary in JSON or MLIR's syntax.
std::string ReadBytes(Scanner& in) {
  if (in.Peek() != '{') return in.String();
  return std::string(in.Balanced('{', '}', /*has_comments=*/false));
}

void AppendBytes(std::string& out, std::string_view bytes) {
  const auto is_plain = [](char c) { return (c >= ' ' && c <= '~') || c == '\n' || c == '\t'; };
  if (bytes.starts_with('{') && std::ranges::all_of(bytes, is_plain) &&
      Scanner(bytes).Balanced('{', '}', /*has_comments=*/false) == bytes) {
    out += bytes;
  } else {
    AppendString(out, bytes);
  }
}

SliceRanges ReadSlice(Scanner& in) {
  SliceRanges ranges;
  in.List('{', '}', [&] {
    SliceRange& range = ranges.emplace_back();
    in.Expect('[');
    range.start = in.Integer();
    in.Expect(':');
    range.limit = in.Integer();
    if (in.Accept(':')) range.stride = in.Integer();
    in.Expect(']');
  });
  return ranges;
}

void AppendSlice(std::string& out, const SliceRanges& ranges) {
  const bool strided =
      std::ranges::any_of(ranges, [](const SliceRange& range) { return range.stride != 1; });
  out += '{';
  for (size_t i = 0; i < ranges.size(); ++i) {
    StrAppend(out, i ? ", [" : "[", ranges[i].start, ":", ranges[i].limit);
    if (strided) StrAppend(out, ":", ranges[i].stride);
    out += ']';
  }
  out += '}';
}

void AppendShapes(std::string& out, const Shapes& shapes) {
  out += '{';
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (i > 0) out += ", ";
    AppendShape(out, shapes[i]);
  }
  out += '}';
}

}  // namespace

Attribute AttributeReader::Read(AttributeId id) {
  if (in_.Peek() != '{') return ReadUncached(id);
  const size_t start = in_.Mark();
  const bool has_comments =
      CodecOf(id) != AttributeCodec::kBackendConfig && CodecOf(id) != AttributeCodec::kStringPairs;
  const std::pair key(id, ToAbsl(in_.Balanced('{', '}', has_comments)));
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  in_.Seek(start);
  Attribute attribute = ReadUncached(id);
  if (in_.ok()) known_.emplace(key, attribute);
  return attribute;
}

Attribute AttributeReader::ReadUncached(AttributeId id) {
  switch (CodecOf(id)) {
    case AttributeCodec::kBoolean: return Make(id, in_.Boolean());
    case AttributeCodec::kInteger: return Make(id, in_.Integer());
    case AttributeCodec::kFloat: return Make(id, in_.Float());
    case AttributeCodec::kIntegers: return Make(id, in_.Integers());
    case AttributeCodec::kIntegerLists: return Make(id, ReadIntegerLists(in_));
    case AttributeCodec::kString: return Make(id, in_.String());
    case AttributeCodec::kOpaque: return Make(id, std::string(in_.Balanced('{', '}')));
    case AttributeCodec::kBackendConfig: return Make(id, ReadBytes(in_));
    case AttributeCodec::kStringPairs: return Make(id, ReadStringPairs(in_));
    case AttributeCodec::kSlice: return Make(id, ReadSlice(in_));
    case AttributeCodec::kPadding: return Make(id, ReadPadding(in_));
    case AttributeCodec::kWindow: return Make(id, ReadWindow(in_));
    case AttributeCodec::kDimLabels: return Make(id, ReadDimLabels(in_));
    case AttributeCodec::kReplicaGroups: return ReadReplicaGroups();
    case AttributeCodec::kAliases: return Make(id, ReadAliases(in_));
    case AttributeCodec::kLiteral: return Make(id, ReadLiteral(in_, shapes_));
    case AttributeCodec::kShape: return Make(id, shapes_.Read());
    case AttributeCodec::kEnum: return EnumAttribute(id, ReadKeyword(in_, id));
    case AttributeCodec::kKeyword:
      return Make(id, std::string(KeywordsOf(id)[ReadKeyword(in_, id)]));
    case AttributeCodec::kPrecisions: return Make(id, ReadPrecisions(in_));
    case AttributeCodec::kResultAccuracy: return Make(id, ReadResultAccuracy(in_));
    case AttributeCodec::kSharding: return Make(id, ReadSharding(in_));
    case AttributeCodec::kShapes: {
      Shapes shapes;
      in_.List('{', '}', [&] { shapes.push_back(shapes_.Read()); });
      return Make(id, std::move(shapes));
    }
  }
  HILO_UNREACHABLE(id);
}

Attribute AttributeReader::ReadReplicaGroups() {
  const size_t start = in_.Mark();
  const auto expand = [&](const auto& compact) {
    if (in_.ok()) {
      absl::StatusOr<Attribute> groups = replica_groups_.Expand(compact);
      if (groups.ok()) return *std::move(groups);
      in_.Fail(start, groups.status().message());
    }
    return Attribute(attr::kReplicaGroups, {});
  };
  if (in_.Peek() == '[') return expand(ReadIotaGroups(in_));
  if (in_.Peek() == 'm') return expand(ReadMeshGroups(in_));
  return Attribute(attr::kReplicaGroups, {.groups = ReadIntegerLists(in_)});
}

void AppendValue(std::string& out, const Attribute& a) {
  switch (CodecOf(a.id())) {
    case AttributeCodec::kBoolean: return StrAppend(out, a.value<bool>() ? "true" : "false");
    case AttributeCodec::kInteger: return AppendInteger(out, a.value<int64_t>());
    case AttributeCodec::kFloat: return AppendFloat(out, a.value<double>());
    case AttributeCodec::kIntegers: return AppendIntegers(out, a.value<Int64s>());
    case AttributeCodec::kIntegerLists: return AppendIntegerLists(out, a.value<Int64Lists>());
    case AttributeCodec::kKeyword:
    case AttributeCodec::kOpaque: return StrAppend(out, a.value<std::string>());
    case AttributeCodec::kString: return AppendString(out, a.value<std::string>());
    case AttributeCodec::kBackendConfig: return AppendBytes(out, a.value<std::string>());
    case AttributeCodec::kStringPairs: return AppendStringPairs(out, a.value<StringPairs>());
    case AttributeCodec::kEnum: return StrAppend(out, KeywordsOf(a.id())[EnumNumber(a)]);
    case AttributeCodec::kPrecisions: return AppendPrecisions(out, a.value<Precisions>());
    case AttributeCodec::kResultAccuracy:
      return AppendResultAccuracy(out, a.value<ResultAccuracy>());
    case AttributeCodec::kSharding: return AppendSharding(out, a.value<Sharding>());
    case AttributeCodec::kSlice: return AppendSlice(out, a.value<SliceRanges>());
    case AttributeCodec::kPadding: return AppendPadding(out, a.value<Padding>());
    case AttributeCodec::kWindow: return AppendWindow(out, a.value<Window>());
    case AttributeCodec::kDimLabels: return AppendDimLabels(out, a.value<ConvolutionDimensions>());
    case AttributeCodec::kAliases:
      return AppendAliases(out, a.value<Aliases>(), /*with_kind=*/false);
    case AttributeCodec::kLiteral: return AppendLiteral(out, a.value<Literal>(), /*layouts=*/true);
    case AttributeCodec::kShape: return AppendShape(out, a.value<Shape>());
    case AttributeCodec::kShapes: return AppendShapes(out, a.value<Shapes>());
    case AttributeCodec::kReplicaGroups: {
      const auto& groups = a.value<ReplicaGroups>();
      if (groups.spelling.empty()) return AppendIntegerLists(out, groups.groups);
      return StrAppend(out, groups.spelling);
    }
  }
}

StringPairs ReadStringPairs(Scanner& in) {
  StringPairs pairs;
  in.List('{', '}', [&] {
    std::string key(in.Peek() == '"' ? in.String() : in.Word("the name of an attribute"));
    in.Expect('=');
    pairs.emplace_back(std::move(key), ReadBytes(in));
  });
  return pairs;
}

void AppendStringPairs(std::string& out, const StringPairs& pairs) {
  out += '{';
  for (size_t i = 0; i < pairs.size(); ++i) {
    const auto& [key, value] = pairs[i];
    if (i > 0) out += ',';
    AppendWordOrString(out, key);
    out += '=';
    AppendBytes(out, value);
  }
  out += '}';
}

Aliases ReadAliases(Scanner& in) {
  Aliases aliases;
  in.List('{', '}', [&] {
    Alias& alias = aliases.emplace_back();
    alias.output_index = in.Integers();
    in.Expect(':');
    in.Expect('(');
    alias.operand = in.Integer();
    in.Expect(',');
    alias.operand_index = in.Integers();
    if (in.Accept(',')) {
      alias.must_alias = in.AcceptWord("must-alias");
      if (!alias.must_alias && !in.AcceptWord("may-alias")) {
        in.FailExpecting("may-alias or must-alias");
      }
    }
    in.Expect(')');
  });
  return aliases;
}

void AppendAliases(std::string& out, const Aliases& aliases, bool with_kind) {
  out += with_kind ? "{ " : "{";
  for (size_t i = 0; i < aliases.size(); ++i) {
    if (i > 0) out += ", ";
    AppendIntegers(out, aliases[i].output_index);
    StrAppend(out, ": (", aliases[i].operand, ", ");
    AppendIntegers(out, aliases[i].operand_index);
    if (with_kind) out += aliases[i].must_alias ? ", must-alias" : ", may-alias";
    out += ')';
  }
  out += with_kind ? " }" : "}";
}

}  // namespace hilo
