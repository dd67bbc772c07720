import { useState } from "preact/hooks";
import type { FileDiff } from "../../api/review.js";
import type { Client } from "../../client/index.js";
import { LIMITS } from "../../domain/limits.js";
import { useAccount } from "../account.js";
import { useQuery } from "../api-hooks.js";
import { Button } from "../components/controls.js";
import { ErrorMessage } from "../components/status.js";
import { FILES_OPEN_AT_FIRST, FileDiffView } from "../review/file-diff.js";

async function readFiles(client: Client, approvalId: string, pages: number) {
  const files: FileDiff[] = [];
  let cursor: string | null = null;
  do {
    const page = await client.approvals.diff(approvalId, { cursor, limit: LIMITS.inbox.diffFiles });
    files.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor !== null && --pages > 0);
  return { files, hasMore: cursor !== null };
}

/** The changes up to the files that an approval is bound to. They never change, so they are read once. */
export function BoundChanges({ approvalId }: { approvalId: string }) {
  const { client } = useAccount();
  const [pages, setPages] = useState(1);
  const { value, error } = useQuery(() => readFiles(client, approvalId, pages), [approvalId, pages]);
  return (
    <div class="changes">
      <div class="section-head">
        <h2 class="clip">Changes so far</h2>
      </div>
      <ErrorMessage error={error} />
      {value?.files.length === 0 && <p class="muted">No file differs from when the run began.</p>}
      <ul class="files">
        {value?.files.map((file, index) => (
          <FileDiffView key={file.version} file={file} startsOpen={index < FILES_OPEN_AT_FIRST} />
        ))}
      </ul>
      {value?.hasMore && <Button label="Show more files" onClick={() => setPages(pages + 1)} />}
    </div>
  );
}
