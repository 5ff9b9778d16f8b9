// A SentencePiece .model file, which is a ModelProto message.
#include "client/formats/vocabularies/readers.h"
#include "tensor/errors.h"
#include "wire/proto_fields.h"

namespace warmstore {
namespace {

enum ModelField : uint8_t { kPieces = 1, kTrainerSpec = 2, kNormalizerSpec = 3 };
enum PieceField : uint8_t { kText = 1, kType = 3 };
enum PieceType : uint8_t { kUnknownPiece = 2, kControlPiece = 3, kUnusedPiece = 5, kBytePiece = 6 };
enum TrainerField : uint8_t { kBosPiece = 46, kEosPiece = 47, kPadPiece = 48 };

absl::Status ReadPiece(std::string_view message, Tokenizer& tokenizer) {
  std::string_view text;
  uint64_t type = 0;
  WS_RETURN_IF_ERROR(ForEachField(message, [&](const ProtoField& field) {
    if (field.number == kText) text = field.bytes;
    if (field.number == kType) type = field.value;
    return absl::OkStatus();
  }));
  if (text.empty()) return DataLoss("piece {} has no text", tokenizer.exclusive_max_id());
  uint8_t flags = 0;
  if (type == kUnknownPiece || type == kControlPiece) flags = kSpecial;
  if (type == kUnusedPiece) flags = kUnused;
  if (type == kUnknownPiece) tokenizer.SetRole("unk", text);
  if (type == kBytePiece) tokenizer.notation.byte_fallback = true;
  return tokenizer.AddPiece(tokenizer.exclusive_max_id(), text, flags);
}

absl::Status ReadRoles(std::string_view trainer_spec, Tokenizer& tokenizer) {
  return ForEachField(trainer_spec, [&](const ProtoField& field) {
    if (field.number == kBosPiece) tokenizer.SetRole("bos", field.bytes);
    if (field.number == kEosPiece) tokenizer.SetRole("eos", field.bytes);
    if (field.number == kPadPiece) tokenizer.SetRole("pad", field.bytes);
    return absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<Tokenizer> ParseSentencePieceModel(Buffer contents) {
  Tokenizer tokenizer;
  tokenizer.notation.space = kSentencePieceSpace;
  tokenizer.lists_special_tokens = true;
  bool has_settings = false;
  absl::Status status = ForEachField(AsText(AsBytes(contents)), [&](const ProtoField& field) {
    has_settings |= field.number == kTrainerSpec || field.number == kNormalizerSpec;
    if (field.number == kPieces) return ReadPiece(field.bytes, tokenizer);
    if (field.number == kTrainerSpec) return ReadRoles(field.bytes, tokenizer);
    return absl::OkStatus();
  });
  // The settings follow the pieces, so they show that none is lost.
  if (status.ok() && !has_settings) status = DataLoss("nothing follows the pieces");
  if (!status.ok()) {
    return InvalidArgument("it is not a SentencePiece model, or is cut off ({})",
                           MessageOf(status));
  }
  return tokenizer;
}

}  // namespace warmstore
