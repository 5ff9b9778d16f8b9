#include <sys/stat.h>

#include "tests/unit/formats/checkpoint_testing.h"
#include "tests/unit/formats/tf_test_writer.h"

namespace warmstore {
namespace {

using enum absl::StatusCode;

class CheckpointPathsTest : public testing::Test {
 protected:
  // A TensorFlow checkpoint that is told from others by its tensor's name.
  void WriteTf(const std::string& prefix) {
    TfTestWriter writer;
    writer.Add(prefix, DType::kUint8, {}, TfStored::Plain("x"));
    writer.Write(folder_, prefix);
  }

  void ExpectFinds(const std::string& path, const std::string& prefix) {
    ExpectContents(At(path), {{prefix + " uint8 []", "x"}});
  }

  void WriteState(const std::string& folder, const std::string& prefix) {
    folder_.Write(folder + "/checkpoint", "model_checkpoint_path: \"" + prefix + "\"\n");
  }

  std::filesystem::path At(const std::string& path) const { return folder_.path() / path; }

  TemporaryFolder folder_;
};

TEST_F(CheckpointPathsTest, TakesAPrefixEitherOfItsFilesOrItsFolder) {
  WriteTf("run/c-1");
  for (const char* path :
       {"run/c-1", "run/c-1.index", "run/c-1.data-00000-of-00001", "run", "run/"}) {
    ExpectFinds(path, "run/c-1");
  }
}

TEST_F(CheckpointPathsTest, TakesASavedModel) {
  WriteTf("model/variables/variables");
  folder_.Write("model/saved_model.pb", "");
  ExpectFinds("model", "model/variables/variables");
  ExpectFinds("model/saved_model.pb", "model/variables/variables");
}

TEST_F(CheckpointPathsTest, FollowsACheckpointFileFromAnyMachine) {
  WriteTf("run/c-1");
  WriteTf("run/c-2");
  for (const char* prefix : {"c-2", "./c-2", "/home/other/run/c-2", "gs://bucket/run/c-2",
                             R"(C:\\Users\\run\\c-2)", R"(C:\work\c-2)", R"(\143-\x32)"}) {
    WriteState("run", prefix);
    ExpectFinds("run", "run/c-2");
    ExpectFinds("run/checkpoint", "run/c-2");
  }
}

TEST_F(CheckpointPathsTest, ReadsACheckpointFileWithAMarkCrlfAndEscapes) {
  WriteTf("run/a");
  WriteTf("run/\"é\"");
  const std::string latest = R"(model_checkpoint_path: "/x/\"\303\251\"")";
  const std::string others = "all_model_checkpoint_paths: \"a\"\r\n";
  folder_.Write("run/checkpoint", "\xEF\xBB\xBF" + latest + "\r\n" + others);
  ExpectFinds("run", "run/\"é\"");
  folder_.Write("run/checkpoint", others + "# model_checkpoint_path: \"a\"\r\n" + latest);
  ExpectFinds("run", "run/\"é\"");
}

TEST_F(CheckpointPathsTest, PrefersACopyToTheOriginalThatItsCheckpointFileNames) {
  WriteTf("original/c");
  WriteState("copy", At("original/c"));
  ExpectFinds("copy", "original/c");
  WriteTf("copy/c");
  ExpectFinds("copy", "copy/c");
}

TEST_F(CheckpointPathsTest, NeverFallsBackToAnEarlierStep) {
  WriteTf("run/c-1");
  WriteState("run", "c-2");
  ExpectRefusal(At("run"), kNotFound, "Give the path of one of \"c-1.index\"");
  folder_.Write("run/checkpoint", "model_checkpoint_path: \"c-1");
  ExpectRefusal(At("run"), kDataLoss, "no model_checkpoint_path");
}

TEST_F(CheckpointPathsTest, NamesSeveralCandidatesOfAnyFormat) {
  WriteTf("a");
  WriteTf("b");
  folder_.Write("c.safetensors", "");
  folder_.Write("._a.index", "");
  ExpectRefusal(folder_.path(), kInvalidArgument, R"(: "c.safetensors", "a.index", "b.index".)");
}

TEST_F(CheckpointPathsTest, SaysWhenThereIsNoCheckpoint) {
  ExpectRefusal(At("absent"), kNotFound, "absent");
  ExpectRefusal(folder_.path(), kNotFound, "holds no checkpoint");
  ExpectRefusal(folder_.Write("notes.txt", "hello"), kInvalidArgument, "neither");
  ExpectRefusal(folder_.Write("c.data-00000-of-00001", ""), kNotFound, "c.index");
  ASSERT_EQ(mkfifo(At("pipe.safetensors").c_str(), 0600), 0);
  ExpectRefusal(At("pipe.safetensors"), kInvalidArgument, "is a pipe");
}

TEST_F(CheckpointPathsTest, SaysWhatAnotherLibrarysCheckpointIs) {
  for (const auto& [name, what] : {std::pair{"a/model.pt", "PyTorch checkpoint"},
                                   {"b/model.pth", "PyTorch checkpoint"},
                                   {"c/pytorch_model.bin", "PyTorch checkpoint"},
                                   {"d/__0_0.distcp", "DCP"},
                                   {"e/model.weights.h5", "Keras"},
                                   {"f/model.keras", "Keras"}}) {
    const std::filesystem::path file = folder_.Write(name, "contents");
    ExpectRefusal(file, kUnimplemented, what);
    ExpectRefusal(file.parent_path(), kUnimplemented, what);
  }
  ExpectRefusal(folder_.Write("last.ckpt", "PK\3\4 archive/data.pkl"), kUnimplemented, "PyTorch");
}

TEST_F(CheckpointPathsTest, RecognisesTensorFlowV1) {
  TfTestWriter writer;
  writer.rows[""] = MessageField(1, "");
  ExpectRefusal(folder_.Write("one/model.ckpt", writer.Table()), kUnimplemented, "V1");
  folder_.Write("run/c-00000-of-00002", writer.Table());
  ExpectRefusal(At("run/c"), kUnimplemented, "V1");
  WriteState("run", "/elsewhere/c-" + std::string(5, '?') + "-of-00002");
  ExpectRefusal(At("run"), kUnimplemented, "V1");
}

TEST_F(CheckpointPathsTest, RecognisesGitLfsPointers) {
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n";
  WriteTf("c");
  for (const char* name : {"c.data-00000-of-00001", "c.index", "m.safetensors", "m.bin"}) {
    ExpectRefusal(folder_.Write(name, pointer), kFailedPrecondition, "git lfs pull");
  }
}

}  // namespace
}  // namespace warmstore
