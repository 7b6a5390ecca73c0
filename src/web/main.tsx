import { render } from "preact";
import { ClusterList } from "./cluster-list.tsx";
import { ClusterPage } from "./cluster-page.tsx";
import { EndedPage } from "./ended.tsx";
import { takeTokenFromLink } from "./service.ts";
import { UsagePage } from "./usage.tsx";

const USAGE = "#/usage";

type Place = { name?: string; endedId?: string };

function View({ name, endedId }: Place) {
  if (!name) return location.hash === USAGE ? <UsagePage /> : <ClusterList />;
  return endedId ? <EndedPage name={name} id={endedId} /> : <ClusterPage name={name} />;
}

function Page({ name, endedId }: Place) {
  return (
    <>
      <nav aria-label="Breadcrumb">
        <a href="#/" class="brand">
          <img src="icon.svg" alt="" width="22" height="22" />
          dask-autoscaler
        </a>
        {name && <span aria-current="page">{name}</span>}
        <a href={USAGE} class="end">
          Usage
        </a>
      </nav>
      <main>
        <View name={name} endedId={endedId} />
      </main>
    </>
  );
}

function show(): void {
  takeTokenFromLink();
  const [, kind, name, id] = /^#\/(clusters|ended)\/([^/]+)\/?([^/]*)/.exec(location.hash) ?? [];
  const endedId = kind === "ended" ? id : undefined;
  render(
    <Page key={`${name} ${endedId}`} name={name} endedId={endedId} />,
    document.getElementById("page") as HTMLElement,
  );
}

addEventListener("hashchange", show);
show();
