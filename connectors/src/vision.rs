//! Many reports are only a screenshot. The `vision` model puts it into words for every reader after it.

use std::fmt::Write;

use llm::{Call, Llm, Message, Picture, Role};
use protocol::secrets::mask;
use protocol::text::clip;
use protocol::{Event, Failure};
use store::Store;

const LONGEST_TRANSCRIPT: usize = 4000;

pub async fn transcribe(llm: &Llm, store: &Store, event: &mut Event) -> Result<(), Failure> {
    if !llm.sees(Role::Vision) {
        return Ok(());
    }
    for (file, media_type) in Picture::among(&event.attachments) {
        let content = async { store.read().await?.attachment(&file.digest).await };
        let picture = Picture {
            media_type: media_type.clone(),
            base64: content.await.map_err(Failure::unavailable)?.base64(),
        };
        let call = Call {
            role: Role::Vision,
            task: None,
            system: include_str!("vision.md"),
            messages: &[Message::Picture(picture)],
            tools: &[],
        };
        let words = match llm.complete(&call).await {
            Ok(reply) => clip(&mask(reply.text.trim()), LONGEST_TRANSCRIPT).replace('\0', ""),
            Err(outage @ llm::Error::Outage { .. }) => return Err(Failure::unavailable(outage)),
            Err(_) => "The model could not read it.".to_owned(),
        };
        write!(event.text, "\n[{}, as a model reads it]\n{words}", file.name).ok();
    }
    Ok(())
}
