/**
 * Over HTTP a token may stand in the user's place, or in the query. Elsewhere the user is part of the address, and
 * only a password is not.
 */
export const withoutCredentials = (repo: string): string =>
  /^https?:/i.test(repo)
    ? repo.replace(/^([^/]*\/\/)[^/]*@/, "$1").replace(/\?.*/s, "")
    : repo.replace(/^([^/]*:\/\/[^/:@]*):[^/]*@/, "$1@");
