"""Training the joint subword vocabulary that models of one vocabulary size share."""

from engine.agents.vocabulary import save_vocabulary
from engine.job import Job
from engine.plan.task_results import VocabularyResult
from engine.plan.task_settings import SubwordsSettings
from engine.text.vocabulary import collect_target_vocabulary_ids, count_words, train_joint_subwords


def train_subwords(job: Job[SubwordsSettings]) -> VocabularyResult:
    word_counts = [count_words(text) for text in job.open_monolingual_texts()]
    subwords = train_joint_subwords(word_counts, job.settings["size"])
    save_vocabulary(job.output, subwords, collect_target_vocabulary_ids(subwords, word_counts))
    return {"pieces": len(subwords)}
