//! Texts as vectors, from a provider.

use protocol::Time;
use protocol::secrets::mask;
use protocol::text::one_line;

use crate::model::{Miss, Model, Patience};
use crate::{Call, Error, Llm, Role, wire};

const TEXTS_AT_ONCE: usize = 64;
/// In characters. A provider refuses what is too long for its model, so the second is for another try.
const LONGEST: [usize; 2] = [1500, 200];

impl Llm {
    /// A vector for each text, in order. The provider reads them masked.
    pub async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Error> {
        let Some([model, ..]) = self.models.get(&Role::Embedding).map(Vec::as_slice) else {
            return Err(Error::Outage {
                why: "no embedding model is set".to_owned(),
                not_before: Time::now(),
            });
        };
        let mut vectors = Vec::new();
        for texts in texts.chunks(TEXTS_AT_ONCE) {
            vectors.extend(match self.embed_cut(model, texts, LONGEST[0]).await {
                Err(Error::Rejected(_)) => self.embed_cut(model, texts, LONGEST[1]).await?,
                answer => answer?,
            });
        }
        Ok(vectors)
    }

    async fn embed_cut(
        &self,
        model: &Model,
        texts: &[String],
        longest: usize,
    ) -> Result<Vec<Vec<f32>>, Error> {
        // An empty text would be refused too.
        let cut = |text: &String| Some(one_line(&mask(text), longest)).filter(|text| !text.is_empty());
        let texts: Vec<String> = texts.iter().map(|text| cut(text).unwrap_or(".".to_owned())).collect();
        let call = Call { role: Role::Embedding, task: None, system: "", messages: &[], tools: &[] };
        let request = wire::embeddings::request(&model.settings, &texts);
        match self.persist(model, &call, &request, Patience::LITTLE).await {
            Ok((answer, _)) if answer.vectors.len() == texts.len() => Ok(answer.vectors),
            Ok((answer, _)) => {
                Err(Error::Malformed(format!("{} vectors for {} texts", answer.vectors.len(), texts.len())))
            }
            Err(Miss::Down { why, not_before }) => Err(Error::Outage { why, not_before }),
            Err(Miss::Rejected(why)) => Err(Error::Rejected(why)),
            Err(Miss::Refused(error)) => Err(error),
        }
    }
}
