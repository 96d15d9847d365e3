#include "ir/formats/text/sharding_text.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/formats/near_name.h"
#include "ir/formats/text/device_list.h"
#include "ir/formats/text/metadata_text.h"
#include "ir/formats/text/shape_text.h"

namespace hilo {
namespace {

using Kind = Sharding::Kind;

// By Kind. A tuple and a tiling have no word.
constexpr std::string_view kKindWords[] = {"replicated", "maximal", "",         "",
                                           "manual",     "unknown", "unreduced"};

Kind KindNamed(Scanner& in, size_t start, std::string_view word) {
  const auto* found = std::ranges::find(kKindWords, word);
  if (found != std::end(kKindWords)) return static_cast<Kind>(found - kKindWords);
  in.Fail(start, "a sharding has no ", Quoted(word), DidYouMean(word, kKindWords));
  return Kind::kReplicated;
}

// `{op_name="a"}`, or a list of those in braces.
void ReadMetadataList(Scanner& in, std::vector<Metadata>& list) {
  const auto read_one = [&] {
    const std::shared_ptr<const Metadata> metadata = MetadataReader(in).Read();
    list.push_back(metadata ? *metadata : Metadata());
  };
  Scanner ahead(in.rest());
  ahead.Accept('{') && ahead.Accept('{') ? in.List('{', '}', read_one) : read_one();
}

std::string SpellMetadataList(const std::vector<Metadata>& list) {
  std::vector<std::string> texts;
  for (const Metadata& metadata : list) AppendMetadata(texts.emplace_back(), metadata);
  return StrJoin(texts, ", ");
}

// mesh['a'=2,'b'=2], [{'a', ?}, {}], replicated={'b'}
void ReadNamed(Scanner& in, Sharding& sharding) {
  sharding.kind = Kind::kNamed;
  NamedSharding& named = sharding.named;
  named.mesh = ReadMesh(in);
  while (in.Accept(',')) {
    if (in.Peek() == '[') {
      in.List('[', ']', [&] { named.dimensions.push_back(ReadDimensionAxes(in, named.mesh)); });
      continue;
    }
    const size_t start = in.Mark();
    const std::string_view word = in.Word("a part of a sharding");
    NamedMesh::Parts* parts = word == "replicated"  ? &named.replicated
                              : word == "unreduced" ? &named.unreduced
                              : word == "manual"    ? &named.manual
                                                    : nullptr;
    if (word == "metadata" && in.Accept('=')) {
      ReadMetadataList(in, sharding.metadata);
    } else if (!parts) {
      in.Fail(start, "a sharding has no ", Quoted(word));
    } else if (in.Accept('=')) {
      in.List('{', '}', [&] { parts->push_back(ReadPart(in, named.mesh)); });
    } else if (word != "replicated") {  // The bare word means every axis.
      for (int64_t axis = 0; axis < named.mesh.axes.size(); ++axis) parts->push_back({axis});
    }
  }
}

void AppendNamed(std::string& out, const Sharding& sharding) {
  const NamedSharding& named = sharding.named;
  const auto spell = [&](const NamedMesh::Parts& parts, bool is_open) {
    std::vector<std::string> words;
    for (const NamedMesh::Part& part : parts) words.push_back(Spell(part, named.mesh));
    if (is_open) words.emplace_back("?");
    return StrCat("{", StrJoin(words, ", "), "}");
  };
  std::vector<std::string> dimensions;
  for (const auto& [axes, is_open] : named.dimensions) dimensions.push_back(spell(axes, is_open));
  std::string lists;
  for (const auto [word, parts] :
       {std::pair("replicated", &named.replicated), std::pair("unreduced", &named.unreduced),
        std::pair("manual", &named.manual)}) {
    if (!parts->empty()) StrAppend(lists, ", ", word, "=", spell(*parts, /*is_open=*/false));
  }
  const std::string mesh = Spell(named.mesh);
  out += mesh;
  if (!dimensions.empty() || !lists.empty()) {
    StrAppend(out, ", [", StrJoin(dimensions, ", "), "]", lists);
  } else if (!mesh.starts_with("maximal")) {
    out += ", replicated";
  }
  if (!sharding.metadata.empty()) {
    StrAppend(out, ", metadata={", SpellMetadataList(sharding.metadata), "}");
  }
}

// [2,2]0,1,2,3 or [2,2]<=[4]
void ReadTiling(Scanner& in, Sharding& sharding) {
  sharding.kind = Kind::kTiled;
  sharding.tiles = in.Integers('[', ']');
  if (in.Accept("<=")) {
    sharding.iota = ReadIotaList(in);
    return;
  }
  do {
    sharding.devices.push_back(in.Integer());
  } while (in.Accept(','));
}

void AppendTiling(std::string& out, const Sharding& sharding) {
  StrAppend(out, "devices=[", StrJoin(sharding.tiles), "]");
  if (sharding.iota.dimensions.empty()) {
    out += StrJoin(sharding.devices);
  } else {
    out += "<=";
    AppendIotaList(out, sharding.iota);
  }
  if (sharding.subgroups == std::vector{Kind::kReplicated}) {
    out += " last_tile_dim_replicate";
  } else if (!sharding.subgroups.empty()) {
    std::vector<std::string_view> words;
    for (Kind kind : sharding.subgroups) words.push_back(kKindWords[static_cast<int>(kind)]);
    StrAppend(out, " last_tile_dims={", StrJoin(words, ", "), "}");
  }
}

Sharding ReadLeaf(Scanner& in) {
  Sharding sharding;
  const size_t first = in.Mark();
  in.Expect('{');
  if (in.PeekWord().ends_with("mesh")) {
    ReadNamed(in, sharding);
    in.Expect('}');
    return sharding;
  }
  while (in.ok() && !in.Accept('}')) {
    const size_t start = in.Mark();
    const std::string_view word = in.Word("a part of a sharding");
    in.Accept('=');
    if (word == "devices") {
      ReadTiling(in, sharding);
    } else if (word == "device") {
      sharding.devices.push_back(in.Integer());
    } else if (word == "last_tile_dim_replicate") {
      sharding.subgroups.push_back(Kind::kReplicated);
    } else if (word == "last_tile_dims") {
      in.List('{', '}',
              [&] { sharding.subgroups.push_back(KindNamed(in, start, in.Word("a type"))); });
    } else if (word == "shard_as" || word == "shard_like") {
      sharding.group = {.id = in.Integer(), .is_hint = word == "shard_like"};
    } else if (word == "metadata") {
      ReadMetadataList(in, sharding.metadata);
    } else {
      sharding.kind = KindNamed(in, start, word);
    }
  }
  if (sharding.kind == Kind::kMaximal && sharding.devices.size() != 1) {
    in.Fail(first, "a maximal sharding must name one device");
  }
  return sharding;
}

void AppendUnnamed(std::string& out, const Sharding& sharding) {
  if (sharding.kind == Kind::kTiled) {
    AppendTiling(out, sharding);
  } else {
    out += kKindWords[static_cast<int>(sharding.kind)];
  }
  if (sharding.kind == Kind::kMaximal) StrAppend(out, " device=", StrJoin(sharding.devices));
  if (sharding.group) {
    StrAppend(out, sharding.group->is_hint ? " shard_like " : " shard_as ", sharding.group->id);
  }
  const std::string metadata = SpellMetadataList(sharding.metadata);
  if (sharding.metadata.size() == 1) StrAppend(out, " metadata=", metadata);
  if (sharding.metadata.size() > 1) StrAppend(out, " metadata={", metadata, "}");
}

}  // namespace

NamedSharding::Dimension ReadDimensionAxes(Scanner& in, const NamedMesh& mesh) {
  NamedSharding::Dimension dimension;
  in.List('{', '}', [&] {
    if (in.Accept('?')) {
      dimension.is_open = true;
    } else {
      dimension.axes.push_back(ReadPart(in, mesh));
    }
  });
  return dimension;
}

Sharding ReadSharding(Scanner& in) {
  Scanner ahead(in.rest());
  if (ahead.Accept('{') && StartsWord(ahead.Peek())) return ReadLeaf(in);
  Sharding tuple{.kind = Kind::kTuple};
  in.List('{', '}', [&] { tuple.leaves.push_back(ReadLeaf(in)); });
  return tuple;
}

void AppendSharding(std::string& out, const Sharding& sharding) {
  out += '{';
  if (sharding.kind == Kind::kTuple) {
    for (int i = 0; i < sharding.leaves.size(); ++i) {
      AppendSeparator(out, i);
      AppendSharding(out, sharding.leaves[i]);
    }
  } else if (sharding.kind == Kind::kNamed) {
    AppendNamed(out, sharding);
  } else {
    AppendUnnamed(out, sharding);
  }
  out += '}';
}

}  // namespace hilo
