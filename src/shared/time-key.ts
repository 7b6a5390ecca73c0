/** A time as part of a stored key. Such keys sort as their times do. */
export const timeKey = (at: number): string => String(at).padStart(15, "0");
