// What the programs in this directory assert with. They stand for users' programs: each was written
// against the release that it is named after, and is never edited to make it compile.
#ifndef HILO_TESTS_INSTALL_RELEASED_EXPECT_H_
#define HILO_TESTS_INSTALL_RELEASED_EXPECT_H_

#include <cstdlib>
#include <iostream>

#define EXPECT(...)                                                           \
  do {                                                                        \
    if (!(__VA_ARGS__)) {                                                     \
      std::cerr << __FILE__ << ":" << __LINE__ << ": not " #__VA_ARGS__ "\n"; \
      std::exit(1);                                                           \
    }                                                                         \
  } while (false)

#endif  // HILO_TESTS_INSTALL_RELEASED_EXPECT_H_
