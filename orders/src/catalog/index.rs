//! Words and neighbourhoods to restaurants. It knows nothing of what is open or sold out.

use h3o::{CellIndex, Resolution};
use parking_lot::Mutex;
use tantivy::collector::TopDocs;
use tantivy::query::{
    BooleanQuery, ConstScoreQuery, DisjunctionMaxQuery, FuzzyTermQuery, Occur, Query, TermQuery,
};
use tantivy::schema::{FAST, Field, INDEXED, IndexRecordOption, STRING, Schema};
use tantivy::tokenizer::{AsciiFoldingFilter, LowerCaser, SimpleTokenizer, TextAnalyzer};
use tantivy::{IndexReader, IndexWriter, ReloadPolicy, TantivyDocument, Term};
use unicode_normalization::UnicodeNormalization;

use super::Restaurant;
use crate::geo::Place;

const NEIGHBOURHOOD: Resolution = Resolution::Five;
/// Each ring of such cells reaches at least this much farther, anywhere on the globe.
const RING_M: f64 = 10_000.0;
/// A shorter word with one letter changed is another word.
const MIN_FUZZY_CHARS: usize = 4;
const MAX_WORDS: usize = 8;

pub struct Index {
    writer: Mutex<IndexWriter>,
    reader: IndexReader,
    slot: Field,
    cells: Field,
    /// The name, the cuisine and the dishes, each with the worth of a word found there.
    texts: [(Field, f32); 3],
}

/// In lower case and without accents, however those were encoded.
fn words(text: &str) -> Vec<String> {
    let mut analyzer = TextAnalyzer::builder(SimpleTokenizer::default())
        .filter(LowerCaser)
        .filter(AsciiFoldingFilter)
        .build();
    let text: String =
        text.nfkd().filter(|it| !('\u{300}'..='\u{36f}').contains(it)).nfc().collect();
    let mut words = Vec::new();
    analyzer.token_stream(&text).process(&mut |token| words.push(token.text.clone()));
    words
}

/// A search as the index sees it, which many customers share.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Question {
    words: Vec<String>,
    cell: CellIndex,
}

impl Question {
    pub fn new(text: &str, place: Place) -> Self {
        Self {
            words: words(text).into_iter().take(MAX_WORDS).collect(),
            cell: place.cell(NEIGHBOURHOOD),
        }
    }
}

impl Index {
    pub fn new() -> tantivy::Result<Self> {
        let mut schema = Schema::builder();
        let (slot, cells) =
            (schema.add_u64_field("slot", INDEXED | FAST), schema.add_u64_field("cells", INDEXED));
        let texts = [("name", 4.0), ("cuisine", 3.0), ("dishes", 2.5)]
            .map(|(name, worth)| (schema.add_text_field(name, STRING), worth));
        let index = tantivy::Index::create_in_ram(schema.build());
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        Ok(Self {
            writer: Mutex::new(index.writer_with_num_threads(1, 20_000_000)?),
            reader,
            slot,
            cells,
            texts,
        })
    }

    /// It blocks until they can be found.
    pub fn put(&self, restaurants: &[(u32, Restaurant)]) -> tantivy::Result<()> {
        let mut writer = self.writer.lock();
        for (slot, restaurant) in restaurants {
            let mut document = TantivyDocument::default();
            document.add_u64(self.slot, (*slot).into());
            let rings = (restaurant.delivery_radius_m / RING_M).ceil() as u32 + 1;
            for cell in restaurant.place().cell(NEIGHBOURHOOD).grid_disk::<Vec<_>>(rings) {
                document.add_u64(self.cells, cell.into());
            }
            let dishes = Vec::from_iter(restaurant.menu.iter().map(|dish| &*dish.name)).join(" ");
            let texts =
                [&*restaurant.name, restaurant.cuisine.as_deref().unwrap_or_default(), &dishes];
            for ((field, _), text) in self.texts.iter().zip(texts) {
                words(text).into_iter().for_each(|word| document.add_text(*field, word));
            }
            writer.delete_term(Term::from_field_u64(self.slot, (*slot).into()));
            writer.add_document(document)?;
        }
        writer.commit()?;
        self.reader.reload()
    }

    /// The score and the slot of all that have every word and may reach the neighbourhood.
    pub fn find(&self, question: &Question) -> tantivy::Result<Vec<(u32, u32)>> {
        let near = exact(Term::from_field_u64(self.cells, question.cell.into()));
        let clauses =
            question.words.iter().map(|word| self.matching(word)).chain([worth(near, 0.0)]);
        let query = BooleanQuery::new(clauses.map(|clause| (Occur::Must, clause)).collect());
        let searcher = self.reader.searcher();
        let all = TopDocs::with_limit(query.count(&searcher)?.max(1)).order_by_score();
        let slots =
            searcher.segment_readers().iter().map(|segment| segment.fast_fields().u64("slot"));
        let slots = slots.collect::<tantivy::Result<Vec<_>>>()?;
        let found = searcher.search(&query, &all)?.into_iter().filter_map(|(score, address)| {
            Some((
                (score * 100.0) as u32,
                slots[address.segment_ord as usize].first(address.doc_id)? as u32,
            ))
        });
        Ok(found.collect())
    }

    /// The word itself, or else a word that it starts, or else one with a typo.
    fn matching(&self, word: &str) -> Box<dyn Query> {
        let ways = self.texts.iter().flat_map(|&(field, full)| {
            let term = || Term::from_field_text(field, word);
            let mistyped = (word.chars().count() >= MIN_FUZZY_CHARS)
                .then(|| worth(FuzzyTermQuery::new(term(), 1, true), full * 0.25));
            [
                worth(exact(term()), full),
                worth(FuzzyTermQuery::new_prefix(term(), 0, false), full * 0.5),
            ]
            .into_iter()
            .chain(mistyped)
        });
        Box::new(DisjunctionMaxQuery::new(ways.collect()))
    }
}

fn exact(term: Term) -> TermQuery {
    TermQuery::new(term, IndexRecordOption::Basic)
}

fn worth(query: impl Query, score: f32) -> Box<dyn Query> {
    Box::new(ConstScoreQuery::new(Box::new(query), score))
}
