"""Masked language modeling: the encoder is trained to predict masked tokens in both languages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.neural.data.examples import MASKED_LM, Examples
from engine.neural.data.ragged import IntArray, Ragged, expand_ranges
from engine.neural.model.transformer import Transformer
from engine.neural.model_config import ModelSpec
from engine.neural.training.monolingual import MonolingualCorpus
from engine.neural.training.sampling import ExampleBuilder, SamplingWindow
from engine.text.subwords import MASK, PAD

_TRANSLATED_FRACTION = 0.15


@dataclass
class MaskedLmSampler:
    corpora: Sequence[MonolingualCorpus]
    spec: ModelSpec
    mask_fraction: float

    def __call__(self, window: SamplingWindow) -> ExampleBuilder:
        examples = Examples.concatenate([self._sample_language(window, language) for language in (0, 1)])
        return lambda _generator, _process_group: examples

    def _sample_language(self, window: SamplingWindow, language: int) -> Examples:
        """With a lexicon, _TRANSLATED_FRACTION of the unmasked words are translated, which aligns the languages."""
        corpus = self.corpora[language]
        generator = window.generator
        sentences = corpus.draw_sentences(window, self.spec.max_length)
        tokens = sentences.to_tokens()
        sentence_indices = np.repeat(np.arange(len(tokens)), tokens.lengths)
        shuffled_positions = np.lexsort((generator.random(len(tokens.values)), sentence_indices))
        mask_counts = np.clip(np.rint(self.mask_fraction * tokens.lengths).astype(int), 1, tokens.lengths)
        masked_positions = shuffled_positions[expand_ranges(tokens.offsets[:-1], mask_counts)]

        inputs = tokens.values.copy()
        labels = np.full_like(tokens.values, PAD)
        labels[masked_positions] = tokens.values[masked_positions]
        draws = generator.random(len(masked_positions))
        random_tokens = generator.choice(self.spec.target_pieces[language], len(masked_positions))
        # As in BERT: 80% become MASK, 10% become a random token, and 10% are unchanged.
        inputs[masked_positions] = np.select(
            [draws < 0.8, draws < 0.9], [MASK, random_tokens], labels[masked_positions]
        )

        has_masked_token = sentences.words.count_per_row(labels != PAD) > 0
        lexicon_indices = np.where(has_masked_token, 0, sentences.lexicon_indices)
        translated_indices, translations = corpus.draw_translations(lexicon_indices, generator, _TRANSLATED_FRACTION)
        padding = Ragged(np.full_like(translations.values, PAD), translations.offsets)

        def build_rows(token_ids: IntArray, replacements: Ragged) -> Ragged:
            rows = replace(sentences, words=Ragged(token_ids, sentences.words.offsets))
            return rows.replace_words(translated_indices, replacements).to_tokens().truncate(2 * self.spec.max_length)

        sources = build_rows(inputs, translations)
        targets = build_rows(labels, padding)
        return Examples.create(sources, targets, language, MASKED_LM)


def copy_encoder_into_decoder(model: Transformer) -> None:
    """Initialize the decoder from the encoder. Cross-attention has no counterpart and remains randomly initialized."""
    for encoder_layer, decoder_layer in zip(model.encoder_layers, model.decoder_layers, strict=False):
        decoder_layer.load_state_dict(encoder_layer.state_dict(), strict=False)
    model.decoder_norm.load_state_dict(model.encoder_norm.state_dict())
