#include "io/bulk_writer.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>

#include "io/local_file.h"
#include "tests/unit/dice.h"
#include "tests/unit/testing.h"

namespace warmstore {
namespace {

absl::Status WriteInPieces(const std::string& path, Bytes bytes) {
  WS_ASSIGN_OR_RETURN(std::unique_ptr<File> file, LocalFile::Open(path, O_WRONLY | O_CREAT));
  BulkWriter writer(std::move(file));
  for (Dice dice(bytes.size()); !bytes.empty();) {
    const size_t size = std::min<size_t>(bytes.size(), dice.Below(400'000));
    WS_RETURN_IF_ERROR(writer.Append(bytes.first(size)));
    bytes = bytes.subspan(size);
  }
  WS_ASSIGN_OR_RETURN(file, std::move(writer).Finish());
  return file->Sync();
}

TEST(BulkWriter, WritesAnySizeWhole) {
  for (const size_t size : {0, 1, 1 << 20, (17 << 20) - 1, 17 << 20, (21 << 20) + 77}) {
    const TemporaryFolder folder;
    const std::string bytes = Dice(size).Text(size);
    ASSERT_OK(WriteInPieces(folder.path() / "file", AsBytes(bytes)));
    EXPECT_TRUE(folder.Read("file") == bytes) << size;
  }
}

TEST(BulkWriter, ReportsAWriteThatFailedInTheBackground) {
  const std::string bytes((20 << 20) + 5, 'x');
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, SIG_IGN);
  for (const rlim_t most : {18 << 20, (20 << 20) - 77}) {
    const TemporaryFolder folder;
    const rlimit limit{most, before.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
    const absl::Status status = WriteInPieces(folder.path() / "file", AsBytes(bytes));
    setrlimit(RLIMIT_FSIZE, &before);
    EXPECT_THAT(MessageOf(status), testing::HasSubstr("File too large"));
  }
}

}  // namespace
}  // namespace warmstore
