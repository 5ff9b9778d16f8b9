// Our framing against protobuf's generated code.
#include "wire/frame.h"

#include "tensor/crc32c.h"
#include "tests/unit/dice.h"
#include "tests/unit/testing.h"
#include "warmstore_bundle.pb.h"
#include "wire/proto_fields.h"

namespace warmstore {
namespace {

using enum absl::StatusCode;
using namespace std::string_literals;

struct RecordingStream final : MessageStream {
  absl::Status Send(OutgoingMessage message) override {
    sent.push_back(message.head.append(AsText({message.payload->data(), message.payload_size})));
    return status;
  }
  std::optional<IncomingMessage> Receive() override { return std::nullopt; }

  std::vector<std::string> sent;
  absl::Status status;
};

uint32_t ChecksumOf(const v1::Frame& frame) {
  uint32_t crc = Crc32c(AsBytes(frame.payload()));
  crc = Crc32c(AsBytes(frame.targets()), crc);
  crc = Crc32c(AsBytes(frame.offsets()), crc);
  return Crc32c(AsBytes(frame.lengths()), crc);
}

// Parses `message`, cut at `cuts`, and gives what was found in protobuf's terms.
absl::StatusOr<v1::SaveRequest> Parse(std::string_view message, std::vector<size_t> cuts = {}) {
  cuts.push_back(message.size());
  std::vector<std::vector<char>> copies;  // Apart, so that ASan sees a read past a piece.
  IncomingMessage incoming;
  size_t begin = 0;
  for (const size_t end : cuts) {
    incoming.pieces.push_back(
        AsBytes(copies.emplace_back(message.begin() + begin, message.begin() + end)));
    begin = end;
  }
  WS_ASSIGN_OR_RETURN(const ParsedMessage parsed, ParseMessage(std::move(incoming)));
  v1::SaveRequest request;
  if (!request.ParseFromString(parsed.fields)) return InvalidArgument("bad fields");
  v1::Frame& frame = *request.mutable_frame();
  frame.mutable_targets()->Add(parsed.runs.targets.begin(), parsed.runs.targets.end());
  frame.mutable_offsets()->Add(parsed.runs.offsets.begin(), parsed.runs.offsets.end());
  frame.mutable_lengths()->Add(parsed.runs.lengths.begin(), parsed.runs.lengths.end());
  for (const Bytes piece : parsed.payload) frame.mutable_payload()->append(AsText(piece));
  frame.set_crc32c(ChecksumOf(frame));
  return request;
}

std::string Reencoded(std::string_view message, std::vector<size_t> cuts = {}) {
  const absl::StatusOr<v1::SaveRequest> request = Parse(message, std::move(cuts));
  return request.ok() ? request->SerializeAsString() : request.status().ToString();
}

v1::SaveRequest Example() {
  v1::SaveRequest request;
  v1::Frame& frame = *request.mutable_frame();
  for (const uint32_t length : {100, 30}) {
    frame.add_targets(length % 7);
    frame.add_offsets(uint64_t{length} << 33);
    frame.add_lengths(length);
  }
  frame.set_payload(Dice(0).Text(130));
  frame.set_crc32c(ChecksumOf(frame));
  return request;
}

std::string Framed(const std::string& frame) {
  std::string message;
  AppendDelimiter(15, frame.size(), message);
  return message + frame;
}

TEST(FrameWriter, SendsARequestAsMessagesThatProtobufJoinsBackUp) {
  const std::string bytes = Dice(1).Text(2 * kMessageBytes + 5);
  RecordingStream stream;
  FrameWriter writer(stream);
  ASSERT_OK(writer.Append(AsBytes(bytes)));
  ASSERT_OK(writer.Flush());
  ASSERT_OK(writer.Flush());
  EXPECT_EQ(stream.sent.size(), 3);
  std::string joined;
  for (const std::string& message : stream.sent) {
    v1::SaveRequest request;
    ASSERT_TRUE(request.ParseFromString(message));
    EXPECT_EQ(request.frame().crc32c(), ChecksumOf(request.frame()));
    EXPECT_EQ(request.frame().offsets_size(), 0);
    joined += request.frame().payload();
  }
  EXPECT_TRUE(joined == bytes);
}

TEST(FrameWriter, SendsRunsThatProtobufAndOurParserBothPutInPlace) {
  // The shortest runs fill a frame's table before its payload.
  for (const auto& [longest, runs] : {std::pair(1, 140'000), {40, 2000}, {400'000, 20}}) {
    Dice dice(longest);
    RecordingStream stream;
    FrameWriter writer(stream);
    std::vector<std::string> expected(3, std::string(1'000'000, '\0'));
    std::vector<std::string> found = expected;
    for (int i = 0; i < runs; ++i) {
      const std::string bytes = dice.Text(1 + dice.Below(longest));
      const int64_t target = dice.Below(3);
      const int64_t offset = dice.Below(600'000);
      expected[target].replace(offset, bytes.size(), bytes);
      writer.SetTarget(target);
      ASSERT_OK(writer.Write(offset, AsBytes(bytes)));
    }
    ASSERT_OK(writer.Flush());
    for (const std::string& message : stream.sent) {
      EXPECT_LT(message.size(), 4 << 20);
      EXPECT_TRUE(Reencoded(message, {message.size() / 2}) == message);
      v1::ReadResponse response;
      ASSERT_TRUE(response.ParseFromString(message));
      const v1::Frame& frame = response.frame();
      size_t done = 0;
      for (int run = 0; run < frame.offsets_size(); ++run) {
        const size_t length = frame.lengths(frame.lengths_size() == 1 ? 0 : run);
        found[frame.targets(frame.targets_size() == 1 ? 0 : run)].replace(
            frame.offsets(run), length, frame.payload(), done, length);
        done += length;
      }
    }
    EXPECT_TRUE(found == expected) << longest;
  }
}

TEST(FrameWriter, JoinsTheChecksumsThatItIsGiven) {
  Dice dice(2);
  RecordingStream stream;
  FrameWriter writer(stream);
  for (int i = 0; i < 300; ++i) {
    const std::string bytes = dice.Text(1 + dice.Below(dice.OneIn(2) ? 5000 : 100'000));
    ASSERT_OK(writer.Write(dice.Below(1000), AsBytes(bytes)));
    if (!dice.OneIn(3)) writer.NoteChecksum(bytes.size(), Crc32c(AsBytes(bytes)));
  }
  ASSERT_OK(writer.Flush());
  EXPECT_GT(stream.sent.size(), 5);
  for (const std::string& message : stream.sent) EXPECT_OK(Parse(message));
}

TEST(FrameWriter, JoinsNeighboursCollapsesUniformColumnsAndPassesOnErrors) {
  RecordingStream stream;
  stream.status = Cancelled("gone");
  FrameWriter writer(stream);
  for (const uint64_t offset : {0, 2, 10, 12}) ASSERT_OK(writer.Write(offset, AsBytes("ab"s)));
  EXPECT_EQ(writer.Flush(), stream.status);
  v1::ReadResponse response;
  ASSERT_TRUE(response.ParseFromString(stream.sent.at(0)));
  EXPECT_THAT(response.frame().offsets(), testing::ElementsAre(0, 10));
  EXPECT_THAT(response.frame().lengths(), testing::ElementsAre(4));
  EXPECT_THAT(response.frame().targets(), testing::ElementsAre(0));
}

TEST(ParseMessage, ReadsWhatProtobufWroteWhereverItIsCut) {
  v1::SaveRequest request = Example();
  request.set_name("bert");
  request.set_step(-1);
  request.add_tensors()->mutable_info()->add_shape(300);
  const std::string message = request.SerializeAsString();
  for (size_t first = 0; first <= message.size(); ++first) {
    for (size_t second = first; second <= message.size(); ++second) {
      ASSERT_EQ(Reencoded(message, {first, second}), message) << first << " " << second;
    }
  }
}

TEST(ParseMessage, TakesUnpackedColumnsUnknownFieldsAndAnyOrderAsProtobufDoes) {
  const v1::Frame frame = Example().frame();
  std::string fields;
  AppendDelimiter(5, frame.payload().size(), fields);
  fields += frame.payload();
  for (int run = 0; run < 2; ++run) {
    AppendTag(3, WireType::kFixed32, fields);
    AppendLittleEndian(frame.lengths(run), fields);
    AppendTag(2, WireType::kFixed64, fields);
    AppendLittleEndian(frame.offsets(run), fields);
    run == 0 ? AppendTag(1, WireType::kFixed32, fields) : AppendDelimiter(1, 4, fields);
    AppendLittleEndian(frame.targets(run), fields);
  }
  // Protobuf merges a second frame into the first.
  std::string more = "\x48\x07\x52\x02hi\x25";
  AppendLittleEndian(frame.crc32c(), more);
  const std::string message = Framed(fields) + Framed(more);
  v1::SaveRequest generated;
  ASSERT_TRUE(generated.ParseFromString(message));
  generated.DiscardUnknownFields();
  EXPECT_EQ(generated.SerializeAsString(), Example().SerializeAsString());
  EXPECT_EQ(Reencoded(message), Example().SerializeAsString());
}

TEST(ParseMessage, RefusesMalformedMessages) {
  const std::string malformed[] = {
      "\x00\x00"s,                              // Field 0.
      "\x0f",                                   // No such wire type.
      "\x10" + std::string(10, '\x80') + "\1",  // An endless varint.
      "\x7a" + std::string(9, '\xff') + "\1",   // A length of 2^64 - 1.
      Framed("\x0a\x03xyz"),                    // A part of a number.
      Framed("\x2a\x02x") + "\x30\x01",         // A payload that runs out of its frame.
  };
  for (const std::string& message : malformed) {
    EXPECT_FALSE(v1::SaveRequest().ParseFromString(message)) << Escaped(message);
    EXPECT_THAT(Parse(message), FailsWith(kInvalidArgument, "protobuf")) << Escaped(message);
  }
  const std::string whole = Example().SerializeAsString();
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT(Parse(whole.substr(0, size)), FailsWith(kInvalidArgument, "protobuf")) << size;
  }
}

TEST(ParseMessage, RefusesRunsThatDoNotMatchThePayload) {
  std::vector<v1::SaveRequest> requests(4, Example());
  requests[0].mutable_frame()->set_lengths(0, 101);
  requests[1].mutable_frame()->clear_lengths();
  requests[2].mutable_frame()->clear_targets();
  requests[3].mutable_frame()->add_offsets(0);
  for (v1::SaveRequest& request : requests) {
    request.mutable_frame()->clear_crc32c();
    EXPECT_THAT(Parse(request.SerializeAsString()), FailsWith(kInvalidArgument, "do not match"));
  }
}

TEST(ParseMessage, NeverGivesOtherRunsOrBytesAfterAFlippedBit) {
  const std::string sound = Example().SerializeAsString();
  for (size_t bit = 0; bit < 8 * sound.size(); ++bit) {
    std::string message = sound;
    message[bit / 8] = static_cast<char>(message[bit / 8] ^ 1 << bit % 8);
    const absl::StatusOr<v1::SaveRequest> request = Parse(message);
    if (bit / 8 >= sound.size() - 130) {
      EXPECT_THAT(request, FailsWith(kDataLoss, "checksum")) << bit;
    } else if (request.ok() && bit < 8) {  // The frame has become some other field.
      EXPECT_EQ(request->frame().payload(), "") << bit;
    } else if (request.ok()) {
      EXPECT_EQ(request->frame().SerializeAsString(), Example().frame().SerializeAsString()) << bit;
    }
  }
}

}  // namespace
}  // namespace warmstore
