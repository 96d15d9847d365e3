// Walk, the uses of commands, and the dependencies that follow from them.
#include "runtime/commands/command.h"

#include <bitset>
#include <random>

#include "runtime/commands/dependencies.h"
#include "tests/runtime/gpu/test_programs.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Command Named(std::string name, std::vector<Command> children = {}) {
  return {.children = std::move(children), .name = std::move(name)};
}

Command Tree() { return Named("a", {Named("b", {Named("c"), Named("d")}), Named("e")}); }

// The names of those visited, up to `last`, whose visit fails.
std::string Visited(const Command& root, WalkOrder order, std::string_view last = "") {
  std::string names;
  const absl::Status status = Walk(
      root,
      [&](const Command& command) {
        names += command.name;
        return !last.empty() && command.name == last ? Internal("stop") : absl::OkStatus();
      },
      order);
  EXPECT_EQ(status.ok(), last.empty());
  return names;
}

TEST(Walk, VisitsBeforeOrAfterTheChildren) {
  EXPECT_EQ(Visited(Tree(), WalkOrder::kBeforeChildren), "abcde");
  EXPECT_EQ(Visited(Tree(), WalkOrder::kAfterChildren), "cdbea");
}

TEST(Walk, StopsAtTheFirstError) {
  EXPECT_EQ(Visited(Tree(), WalkOrder::kBeforeChildren, "c"), "abc");
  EXPECT_EQ(Visited(Tree(), WalkOrder::kAfterChildren, "b"), "cdb");
}

TEST(Walk, EntersChildrenThatTheVisitAdds) {
  Command root = Tree();
  std::string names;
  ASSERT_OK(WalkMutable(root, [&](Command& command) {
    names += command.name;
    if (command.name == "b") command.children = {Named("x", {Named("y")})};
    return absl::OkStatus();
  }));
  EXPECT_EQ(names, "abxye");
}

TEST(Walk, ReachesIntoEveryKindThatHasChildren) {
  const Command root = InOrder({{WhileCommand{}, {Named("a"), Named("b")}},
                                {ConditionalCommand{}, {Named("c"), Named("d")}},
                                Start(0, Named("e")),
                                {MatmulCommand{}, {Named("f")}}});
  EXPECT_EQ(Visited(root, WalkOrder::kBeforeChildren), "abcdef");
}

// "r0 w2" for a read of row 0 and a write of row 2.
std::string UsesOf(const Command& command) {
  std::vector<std::string> uses;
  for (const BufferUse& use : command.buffer_uses()) {
    uses.push_back(StrCat("rwsc"[static_cast<int>(use.access)], use.slice.offset / (4 * kRow)));
  }
  return StrJoin(uses, " ");
}

TEST(Uses, AreTheCommandsOwnInAStableOrder) {
  EXPECT_EQ(UsesOf(MultiplyAdd(3, 1, 1, 2)), "r3 r1 w2");
  EXPECT_EQ(UsesOf({CopyCommand{Row(1), Row(0)}}), "r1 w0");
  EXPECT_EQ(UsesOf({MemsetCommand{Row(4)}}), "w4");
  EXPECT_EQ(UsesOf({CustomCallCommand{"f", "", {Row(2), Row(1)}, {Row(0)}}}), "r2 r1 w0");
  EXPECT_EQ(UsesOf({WhileCommand{Row(5)}, {Reverse(0, 1), Reverse(2, 3)}}), "r5");
  EXPECT_EQ(UsesOf({ConditionalCommand{Row(6)}, {Reverse(0, 1)}}), "r6");
  EXPECT_EQ(UsesOf(Repeat(3, Reverse(0, 1))), "");
  EXPECT_EQ(UsesOf(Start(0, Reverse(0, 1))), "");
  EXPECT_EQ(UsesOf(InOrder({Reverse(0, 1)})), "");
}

Command Using(Access access, int64_t offset, int64_t size, int32_t allocation = 0) {
  return {KernelCommand{{}, {{{allocation, offset, size}, Shape(), access}}}};
}
Command Reading(int64_t offset, int64_t size) { return Using(Access::kRead, offset, size); }
Command Writing(int64_t offset, int64_t size) { return Using(Access::kWrite, offset, size); }

TEST(Dependencies, LetReadersRunTogetherBetweenWriters) {
  EXPECT_EQ(FindDependencies(InOrder({Writing(0, 8), Reading(0, 8), Reading(4, 8), Writing(4, 2)})),
            (Dependencies{{}, {0}, {0}, {1, 2}}));
}

TEST(Dependencies, IgnoreWhatDoesNotOverlap) {
  EXPECT_EQ(FindDependencies(InOrder(
                {Writing(0, 8), Writing(8, 8), Writing(4, 0), Using(Access::kWrite, 0, 8, 1)})),
            Dependencies(4));
}

TEST(Dependencies, CountAllThatIsNested) {
  const Dependencies found = FindDependencies(
      InOrder({Writing(0, 8), Writing(8, 8), Repeat(2, InOrder({Repeat(2, Reading(8, 1))}))}));
  EXPECT_THAT(found[2], ElementsAre(1));
}

TEST(Dependencies, KeepCollectivesAndSideEffectsInOrder) {
  const Command collective = {CollectiveCommand{}};
  const Command print = {CustomCallCommand{.has_side_effect = true}};
  const Command pure = {CustomCallCommand{}};
  const Command id = {CollectiveCommand{.opcode = Opcode::kReplicaId}};
  EXPECT_EQ(FindDependencies(InOrder({collective, print, pure, id, Repeat(1, collective), print})),
            (Dependencies{{}, {}, {}, {}, {0}, {1}}));
}

TEST(Dependencies, JoinADoneToItsStart) {
  const Dependencies found =
      FindDependencies(InOrder({Start(7, Writing(0, 8)), Writing(8, 8), Done(7), Reading(0, 8)}));
  EXPECT_THAT(found[1], IsEmpty());
  EXPECT_THAT(found[2], ElementsAre(0));
  EXPECT_THAT(found[3], ElementsAre(0));
}

bool Conflict(const Command& a, const Command& b) {
  for (const BufferUse& x : a.buffer_uses()) {
    for (const BufferUse& y : b.buffer_uses()) {
      if (x.slice.Overlaps(y.slice) && (x.access != Access::kRead || y.access != Access::kRead)) {
        return true;
      }
    }
  }
  return false;
}

TEST(Dependencies, OrderExactlyWhatAllPairsWould) {
  constexpr int kCommands = 24;
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Command> commands(kCommands);
    for (Command& command : commands) {
      BufferUses uses(1 + random() % 3);
      for (BufferUse& use : uses) {
        use.slice = {static_cast<int32_t>(random() % 2), static_cast<int64_t>(random() % 40),
                     static_cast<int64_t>(random() % 8)};
        use.access = random() % 2 == 0 ? Access::kRead : static_cast<Access>(random() % 4);
      }
      command.kind = KernelCommand{{}, uses};
    }
    const Dependencies found = FindDependencies(InOrder(commands));
    std::vector<std::bitset<kCommands>> got(kCommands);
    std::vector<std::bitset<kCommands>> want(kCommands);
    for (int i = 0; i < kCommands; ++i) {
      for (const int32_t earlier : found[i]) (got[i] |= got[earlier]).set(earlier);
      for (int earlier = 0; earlier < i; ++earlier) {
        if (Conflict(commands[earlier], commands[i])) (want[i] |= want[earlier]).set(earlier);
      }
    }
    ASSERT_EQ(got, want) << "trial " << trial;
  }
}

TEST(Dependencies, GrowLinearlyWhenManyCommandsShareAnArray) {
  constexpr int64_t kPieces = 20'000;
  std::vector<Command> commands = {Writing(0, kPieces)};
  for (int64_t i = 0; i < kPieces; ++i) commands.push_back(Reading(0, kPieces));
  commands.push_back(Writing(0, kPieces));
  for (int64_t i = 0; i < kPieces; ++i) commands.push_back(Writing(i, 1));
  commands.push_back(Reading(0, kPieces));
  size_t edges = 0;
  for (const auto& waits : FindDependencies(InOrder(std::move(commands)))) edges += waits.size();
  EXPECT_EQ(edges, 4 * kPieces);
}

TEST(VerifyAsync, AcceptsWorkThatDoesNotConflict) {
  EXPECT_OK(VerifyAsync(BusyProgram()));
  EXPECT_OK(VerifyAsync(InOrder({Start(0, Reading(0, 8)), Reading(0, 8), Done(0), Writing(0, 8)})));
}

TEST(VerifyAsync, RejectsAConflictWithTheBodyHoweverDeep) {
  const Command start =
      Start(0, Repeat(2, InOrder({Reading(0, 8), Using(Access::kScratch, 8, 8)})));
  for (const Command& beside : {Writing(7, 1), Reading(8, 1), Repeat(2, Writing(0, 1))}) {
    const Command sequence = InOrder({start, beside, Done(0)});
    EXPECT_ERROR(VerifyAsync(sequence), "conflicts with the body");
    EXPECT_ERROR(VerifyAsync(InOrder({Repeat(2, sequence)})), "conflicts with the body");
  }
}

TEST(VerifyAsync, RejectsHalfAPair) {
  EXPECT_ERROR(VerifyAsync(InOrder({Start(0, {})})), "has no done");
  EXPECT_ERROR(VerifyAsync(InOrder({Done(0)})), "has no start");
  EXPECT_ERROR(VerifyAsync(InOrder({Start(0, {}), Start(0, {}), Done(0)})), "reuses the id");
  EXPECT_ERROR(VerifyAsync(InOrder({Repeat(1, Done(0))})), "is not in a sequence");
}

}  // namespace
}  // namespace hilo
