"""Loading a Hugging Face model as a built-in Transformer."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

import torch

from engine.errors import UserError
from engine.neural.model.transformer import Transformer
from engine.neural.pretrained.model_lookup import restrict_hub_to_downloads
from engine.text.subwords import SubwordTokenizer
from engine.text.vocabulary import collect_target_vocabulary_ids, count_words


def load_pretrained(
    location: str, texts: Mapping[str, Sequence[str]], layer_count: int | None, max_length: int
) -> tuple[Transformer, SubwordTokenizer]:
    """Trim the vocabulary to `texts`, which are by language. No code from the model's directory runs."""
    restrict_hub_to_downloads()
    import transformers

    from engine.neural.pretrained.vocabulary import trim_vocabulary
    from engine.neural.pretrained.weights import convert_pretrained_model

    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(location, trust_remote_code=False)
        pretrained, loading_info = transformers.AutoModel.from_pretrained(
            location, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    except Exception as error:  # Each file format raises its own exception types.
        raise UserError(f"cannot load {location}: {error}") from error
    # transformers initializes missing weights randomly, which would pass for a pretrained model.
    if missing_weights := sorted(name for name in loading_info["missing_keys"] if not name.startswith("pooler.")):
        raise UserError(f"{location} has no weights for {missing_weights[0]}")
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise UserError(f"{location} has no tokenizer; save it into the same directory")

    word_counts = [count_words(lines) for lines in texts.values()]
    vocabulary = trim_vocabulary(tokenizer, pretrained.config.model_type, sum(word_counts, Counter()))
    logging.info("trimmed the vocabulary from %d to %d tokens", len(tokenizer), len(vocabulary.subwords))
    target_vocabulary_ids = collect_target_vocabulary_ids(vocabulary.subwords, word_counts)
    torch.manual_seed(0)
    model = convert_pretrained_model(
        pretrained, vocabulary.embedding_rows, list(texts), target_vocabulary_ids, layer_count, max_length
    )
    return model, vocabulary.subwords
