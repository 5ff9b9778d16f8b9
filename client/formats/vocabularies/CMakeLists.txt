target_sources(warmstore_files PRIVATE
  count_table.cc detection.cc json_object.cc notation.cc npy.cc plain_lines.cc
  sentencepiece_model.cc sentencepiece_vocab.cc tiktoken.cc tokenizer.cc tokenizer_folder.cc
  tokenizer_json.cc tokenizer_settings.cc vocab_json.cc wordpiece.cc)
