pub async fn transcribe(
    _: &llm::Llm,
    _: &store::Store,
    _: &mut protocol::Event,
) -> Result<(), protocol::Failure> {
    Ok(())
}
